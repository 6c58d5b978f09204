---
- name: Deploy the NATS topology
  hosts: "{{ nats_hosts | default('all:localhost') }}"
  gather_facts: false
  tasks:
    # The run itself leaves out what the tags nats_install, nats_server, nats_jetstream and nats_verify exclude.
    - name: Deploy
      ansible.builtin.import_role:
        name: leafwright.nats.nats_estate
        tasks_from: start_with_servers
      vars:
        nats_estate_run: deploy
      tags: [always]
