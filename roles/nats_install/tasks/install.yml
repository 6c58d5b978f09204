---
- name: Check the variables and what is installed
  ansible.builtin.import_tasks: preflight.yml

- name: Add the release
  ansible.builtin.include_tasks: release.yml
  when: nats_install_release | length > 0 and not (nats_install_found.stat.exists and nats_install_linked.stat.exists)

- name: Set up the service
  ansible.builtin.include_tasks: service.yml
  when: nats_install_host.service == 'systemd'
