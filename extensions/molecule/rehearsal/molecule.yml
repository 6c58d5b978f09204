---
# Rehearses your topology on loopback. Copy this directory to molecule/rehearsal in your project, edit settings.yml,
# and run `molecule test -s rehearsal`. Do not give your inventory to molecule itself: it would deploy to it.
prerun: false
scenario:
  test_sequence: [destroy, create, converge, idempotence, verify, destroy]
  create_sequence: [create]
  converge_sequence: [create, converge]
  destroy_sequence: [destroy]
