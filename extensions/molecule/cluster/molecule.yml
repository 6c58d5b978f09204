---
# A hub of three nodes and a leaf, loaded before and after a rolling upgrade.
prerun: false
ansible:
  playbooks:
    converge: ../rehearsal/converge.yml
    destroy: ../rehearsal/destroy.yml
scenario:
  test_sequence: [destroy, create, converge, idempotence, side_effect, verify, destroy]
