---
- name: Load and verify the links again
  ansible.builtin.import_playbook: ../rehearsal/verify.yml

- name: Count on every replica
  ansible.builtin.import_playbook: ../default/count.yml
  vars:
    expected:
      hub-1: &replica {ALL: 800, COPY: 800}
      hub-2: *replica
      hub-3: *replica
      edge: {OUTBOX: 0}

- name: Check the upgrade
  hosts: all
  gather_facts: false
  tasks:
    - name: Require the new version
      ansible.builtin.uri:
        url: http://127.0.0.1:{{ nats_server_monitor_port }}/varz
        use_proxy: false
      register: page
      failed_when: page.json.version != '2.15.1'
