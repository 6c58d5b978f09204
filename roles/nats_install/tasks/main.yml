---
- name: Install nats-server
  tags: [nats_install]
  block:
    - name: Find the host's platform
      ansible.builtin.command: uname -sm
      register: nats_install_uname
      changed_when: false
      check_mode: false
      ignore_unreachable: "{{ nats_install_skip_unreachable }}"

    - name: Install on the hosts that answered
      ansible.builtin.include_tasks:
        file: install.yml
        # An estate in which only some hosts have the new release must not go on to restart them.
        apply:
          any_errors_fatal: true
      when: nats_install_uname is not unreachable
