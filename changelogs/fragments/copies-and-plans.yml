---
minor_changes:
  - >-
    A bucket's new mirror or standby takes its origin's ``ttl`` and ``history`` unless it declares its own. Existing copies
    stay as they are, and a run warns of each copy that outlives its origin's keys. A plan of 1.1 that creates such a
    mirror has to be made and approved again.
  - >-
    ``verify`` gives the size of the chunks that the copy of an object store keeps of replaced and deleted objects.
    ``cleanup`` lists them, and with ``nats_cleanup_delete`` it now purges them too.
  - A deploy that cannot reach a host says what can be done without it, and gives the ``--limit`` for that.
bugfixes:
  - A link that its origin's ``consumer_limits`` would shut out is refused before anything is built.
  - A stream's ``placement`` and ``num_replicas`` can change in one deploy.
  - >-
    ``plan`` refuses TLS files that are missing on a host or on the controller, also before the server is installed and for
    a container.
  - >-
    A plan names the user and the subject of a changed permission, even if a link needs the same subject. A blank
    ``nats_approved_plan`` no longer lets such a permission be removed from a client. A plan of 1.1 with such a
    change has to be made and approved again.
  - A run waits for every stream that it moves, and fails if the server has lost messages on the way.
    Before 2.12, a plan warns of that, and the stream is first saved under ``nats_backup_dir``.
