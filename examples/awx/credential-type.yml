---
# The keys are those of AWX's API. The templates below are for AWX to fill in, not for Ansible.
name: NATS estate
kind: cloud
inputs:
  fields:
    - id: secret
      label: Secret
      help_text: Every login that is not listed below is derived from it.
      type: string
      secret: true
    - id: logins
      label: Logins
      help_text: The value of nats_credentials, as YAML or JSON. Leave it empty to derive every login.
      type: string
      secret: true
      multiline: true
  required: [secret]
injectors:
  extra_vars:
    nats_secret: "{{ secret }}"
    nats_credentials: "{{ logins | default('') }}"
