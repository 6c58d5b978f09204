---
- name: Load the links
  hosts: localhost
  gather_facts: false
  vars_files: [settings.yml]
  tasks:
    - name: Send over 6 MB through every link, and count what arrives
      leafwright.nats.rehearsal:
        step: load
        directory: "{{ molecule_ephemeral_directory }}"
        skip_links: "{{ rehearsal_skip_links }}"
      register: rehearsal_loaded

    - name: Show what each link copied
      ansible.builtin.debug:
        var: rehearsal_loaded.lines

- name: Verify
  ansible.builtin.import_playbook: leafwright.nats.verify
