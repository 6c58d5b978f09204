---
- name: Load and verify the links
  ansible.builtin.import_playbook: ../rehearsal/verify.yml

- name: Count on the servers' own monitoring pages
  ansible.builtin.import_playbook: count.yml
  vars:
    expected:
      hub-1: {ALL: 400, ORDERS_COPY: 400, CATALOG: 400}
      edge-ams: {OUTBOX: 0, CATALOG: 400}
