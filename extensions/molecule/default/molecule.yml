---
# The example inventory, on free ports.
prerun: false
ansible:
  playbooks:
    converge: ../rehearsal/converge.yml
    destroy: ../rehearsal/destroy.yml
scenario:
  test_sequence: [destroy, create, converge, idempotence, verify, destroy]
