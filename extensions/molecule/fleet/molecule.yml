---
# A hub and a fleet of stores. The stores are reached over a real sshd, their Python has no nats-py, and the NATS
# client runs on them.
prerun: false
ansible:
  playbooks:
    converge: ../rehearsal/converge.yml
scenario:
  test_sequence: [destroy, create, prepare, converge, idempotence, verify, destroy]
