---
# A workflow's plan node publishes nats_plan, and AWX hands that to the nodes after it. Without one, this fails.
- name: Run the collection's deploy, held to the approved plan
  ansible.builtin.import_playbook: leafwright.nats.deploy
  vars:
    nats_approved_plan: "{{ nats_plan.digest }}"
