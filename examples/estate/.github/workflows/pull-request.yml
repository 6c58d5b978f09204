---
name: Check a change to NATS

"on": pull_request

permissions:
  contents: read

jobs:
  # This job needs no server and no secret, so any runner will do.
  validate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/set-up
        with:
          vault-password: the vault stays closed
      - name: Validate
        run: ansible-playbook leafwright.nats.validate

  # This job logs in to the hosts. Keep the repository private, since a pull request can change what the job runs.
  plan:
    needs: validate
    runs-on: self-hosted
    env:
      ESTATE: /srv/nats-estate
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/set-up
        with:
          vault-password: ${{ secrets.VAULT_PASSWORD }}
      - name: Plan
        run: ansible-playbook leafwright.nats.plan -e nats_plan_markdown=plan.md
      - name: Show the plan, or why it is refused
        if: ${{ !cancelled() }}
        run: cat plan.md >> "$GITHUB_STEP_SUMMARY"
