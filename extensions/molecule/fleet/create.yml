---
- name: Prepare the hosts
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Write a loopback inventory
      leafwright.nats.rehearsal:
        step: create
        directory: "{{ molecule_ephemeral_directory }}"
        inventory: "{{ playbook_dir }}/hosts.yml"
        versions: {default: "2.15.1"}
        server_dir: "{{ lookup('ansible.builtin.env', 'NATS_SERVER_DIR') or playbook_dir ~ '/../../../.dev/servers' }}"

    # Ansible reads ssh.yml after rehearsal.yml, so its connection wins.
    - name: Put the stores behind an sshd
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tools.sshd, start, "{{ molecule_ephemeral_directory }}", store-1, store-2]
        chdir: "{{ playbook_dir }}/../../.."
      changed_when: true
