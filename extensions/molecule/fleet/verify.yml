---
- name: Load and verify the links
  ansible.builtin.import_playbook: ../rehearsal/verify.yml

- name: Count on the servers' own monitoring pages
  ansible.builtin.import_playbook: ../default/count.yml
  vars:
    expected:
      hub: {ALL: 800, CATALOG: 400}
      store-1: &store {OUTBOX: 0, CATALOG: 400}
      store-2: *store
