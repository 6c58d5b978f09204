---
# Beside the release and not in /tmp, which often forbids running programs.
- name: Make a scratch directory
  ansible.builtin.tempfile:
    state: directory
    path: "{{ nats_install_host.dir }}"
    prefix: .download-
  register: nats_install_scratch

- name: Put the program in place only once it has run
  any_errors_fatal: false
  block:
    - name: Download the archive and check its checksum
      ansible.builtin.get_url:
        url: "{{ nats_install_url }}/{{ nats_install_archive }}"
        checksum: "{{ nats_install_checksum }}"
        url_username: "{{ nats_install_url_username or omit }}"
        url_password: "{{ nats_install_url_password or omit }}"
        dest: "{{ nats_install_scratch.path }}/{{ nats_install_archive }}"
        mode: "0600"
      when: nats_install_from == 'host'

    - name: Download on the controller
      when: nats_install_from == 'controller'
      delegate_to: localhost
      become: false
      # The first host fills the cache for the others.
      throttle: 1
      vars:
        ansible_become: false
      block:
        - name: Make the controller's cache
          ansible.builtin.file:
            path: "{{ nats_install_cache_dir }}"
            state: directory
            mode: u+rwx

        - name: Download the archive to the controller and check its checksum
          ansible.builtin.get_url:
            url: "{{ nats_install_url }}/{{ nats_install_archive }}"
            checksum: "{{ nats_install_checksum }}"
            url_username: "{{ nats_install_url_username or omit }}"
            url_password: "{{ nats_install_url_password or omit }}"
            dest: "{{ nats_install_cache_dir }}/{{ nats_install_archive }}"
            mode: "0644"
          register: nats_install_cached

    - name: Unpack the archive
      ansible.builtin.unarchive:
        src: "{{ nats_install_cached.dest | default(nats_install_scratch.path ~ '/' ~ nats_install_archive) }}"
        remote_src: "{{ nats_install_from == 'host' }}"
        dest: "{{ nats_install_scratch.path }}"
        mode: u+rwx
      diff: false

    - name: Ask the program for its version
      ansible.builtin.command:
        argv: ["{{ nats_install_scratch.path }}/{{ nats_install_name }}/nats-server", --version]
      register: nats_install_said
      changed_when: false

    - name: Refuse another version
      ansible.builtin.fail:
        msg: "The program in it says '{{ nats_install_said.stdout }}'."
      when: nats_install_said.stdout.split() | last != 'v' ~ nats_install_release

    - name: Keep the program
      ansible.builtin.copy:
        src: "{{ nats_install_scratch.path }}/{{ nats_install_name }}/nats-server"
        remote_src: true
        dest: "{{ nats_install_program }}"
        mode: "0755"
      diff: false

  rescue:
    - name: Note the failure
      ansible.builtin.set_fact:
        nats_install_failure: "{{ ansible_failed_result.msg }}"

  always:
    - name: Remove the scratch directory
      ansible.builtin.file:
        path: "{{ nats_install_scratch.path }}"
        state: absent
      diff: false

# Outside the block, because ansible-core 2.16 does not stop the other hosts for a failure in a rescue.
- name: Say what to check
  ansible.builtin.fail:
    msg: >-
      {{ nats_install_url }}/{{ nats_install_archive }} was not installed: {{ nats_install_failure }}
      Check nats_install_version, nats_install_base_url, nats_install_checksums and nats_install_platform.
      For a host with no way to that URL, set nats_install_from to controller.
  when: nats_install_failure is defined
