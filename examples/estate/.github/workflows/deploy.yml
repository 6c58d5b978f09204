---
name: Deploy NATS

"on":
  push:
    branches: [main]
  # A change that restarts a server is refused on a push. Start the workflow by hand to allow the restart.
  workflow_dispatch:
    inputs:
      restart:
        description: May servers restart?
        type: boolean
        default: false

permissions:
  contents: read

# One deploy at a time.
concurrency: nats

env:
  # The clone in which the scheduled jobs run. It also keeps the apps' logins and the backups.
  ESTATE: /srv/nats-estate
  RESTART: ${{ inputs.restart || false }}

jobs:
  plan:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/set-up
        with:
          vault-password: ${{ secrets.VAULT_PASSWORD }}
      - name: Plan
        run: >-
          ansible-playbook leafwright.nats.plan -e nats_server_allow_restart="$RESTART"
          -e nats_plan_file=plan.json -e nats_plan_markdown=plan.md
      - name: Show the plan, or why it is refused
        if: ${{ !cancelled() }}
        run: cat plan.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        with:
          name: plan
          path: plan.json

  # Give the environment `production` required reviewers. This job then waits until one has read the plan.
  deploy:
    needs: plan
    runs-on: self-hosted
    environment: production
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/set-up
        with:
          vault-password: ${{ secrets.VAULT_PASSWORD }}
      - uses: actions/download-artifact@v4
        with:
          name: plan
      - name: Deploy the approved plan, and nothing else
        run: >-
          ansible-playbook leafwright.nats.deploy -e nats_server_allow_restart="$RESTART"
          -e nats_approved_plan=plan.json
      - name: Let the scheduled jobs use what was deployed
        run: git -C "$ESTATE" pull --ff-only "$GITHUB_WORKSPACE" HEAD
