---
# The keys are those of AWX's API. Give each template your project, your inventory, the execution environment, a
# machine credential and a credential of the type "NATS estate". The playbooks are those of project/.
- name: NATS plan
  description: Shows what a deploy would do. The plan is the job's artifact nats_plan.
  playbook: plan.yml
  job_type: run
  ask_limit_on_launch: true
  ask_variables_on_launch: true

- name: NATS deploy approved plan
  description: For the workflow. It refuses to do anything else than the plan node showed.
  playbook: deploy-approved.yml
  job_type: run
  diff_mode: true
  ask_limit_on_launch: true
  ask_variables_on_launch: true

- name: NATS deploy
  playbook: deploy.yml
  job_type: run
  diff_mode: true
  ask_limit_on_launch: true
  ask_variables_on_launch: true
  survey_enabled: true
  survey_spec:
    name: Deploy
    description: ""
    spec:
      - variable: nats_server_allow_restart
        question_name: May servers restart?
        type: multiplechoice
        choices: ["no", "yes"]
        default: "no"
        required: true
      - variable: nats_verify_allow_unreachable
        question_name: Pass although an edge is offline?
        type: multiplechoice
        choices: ["no", "yes"]
        default: "no"
        required: true
      - variable: nats_verify_timeout
        question_name: How long may copies take to catch up?
        type: text
        default: 60s
        required: false

- name: NATS verify
  description: Read-only. The report is the job's artifact nats_verify.
  playbook: verify.yml
  job_type: run
  schedules:
    - name: Every 15 minutes
      rrule: DTSTART:20250101T000000Z RRULE:FREQ=MINUTELY;INTERVAL=15

- name: NATS audit
  description: Read-only findings on the servers' configs.
  playbook: audit.yml
  job_type: run
  survey_enabled: true
  survey_spec:
    name: Audit
    description: ""
    spec:
      - variable: nats_audit_target_version
        question_name: Which version should the configs be ready for?
        type: text
        default: ""
        required: false
