---
- name: Check that the stores are what the scenario says
  hosts: store-*
  gather_facts: true
  gather_subset: ["!all", "!min", env]
  tasks:
    - name: Require a session over SSH
      ansible.builtin.assert:
        that: "'SSH_CONNECTION' in ansible_facts.env"

    - name: Require a Python without nats-py
      ansible.builtin.command:
        argv: ["{{ ansible_python_interpreter }}", -c, import nats]
      register: imported
      changed_when: false
      failed_when: "'ModuleNotFoundError' not in imported.stderr"
