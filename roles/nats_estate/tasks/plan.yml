---
- name: Work out what a deploy would do
  check_mode: true
  block:
    - name: Plan the servers
      ansible.builtin.import_tasks: servers.yml

    - name: Plan streams and links
      ansible.builtin.import_tasks: jetstream.yml
