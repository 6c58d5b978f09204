---
- name: End the servers
  ansible.builtin.import_playbook: ../rehearsal/destroy.yml

- name: End the sshd
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Stop it and remove its keys
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tools.sshd, stop, "{{ molecule_ephemeral_directory }}"]
        chdir: "{{ playbook_dir }}/../../.."
      changed_when: true
