---
- name: Compare each host's streams with `expected`
  hosts: all
  gather_facts: false
  tasks:
    - name: Wait until each stream holds its messages
      ansible.builtin.uri:
        url: http://127.0.0.1:{{ nats_server_monitor_port }}/jsz?accounts=true&streams=true
        use_proxy: false
      register: page
      vars:
        streams: "{{ page.json.account_details | map(attribute='stream_detail', default=[]) | flatten }}"
        held: "{{ dict(streams | map(attribute='name') | zip(streams | map(attribute='state.messages'))) }}"
      until: held == expected[inventory_hostname]
      retries: 30
      delay: 1
