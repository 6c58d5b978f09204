---
# A plan, a person's approval of it, then a deploy that is held to it. Both get the answers to this survey.
name: NATS change
ask_limit_on_launch: true
survey_enabled: true
survey_spec:
  name: Change
  description: ""
  spec:
    - variable: nats_server_allow_restart
      question_name: May servers restart?
      type: multiplechoice
      choices: ["no", "yes"]
      default: "no"
      required: true
workflow_nodes:
  - identifier: plan
    unified_job_template: NATS plan
    success_nodes: [approve]
  - identifier: approve
    approval_template:
      name: Apply the plan?
      description: Read the lines at the end of the output of NATS plan.
      timeout: 86400
    success_nodes: [deploy]
  - identifier: deploy
    unified_job_template: NATS deploy approved plan
