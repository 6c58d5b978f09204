---
release_summary: |
  The collection now looks after clusters and applications too. It replaces nodes, checks that streams fit, and gives each
  application a login with the least permissions. Restores and failovers save a stream before they replace it, and many ways to
  lose a message in a passing play are closed. The manual is arranged by task, and comes with a whole example estate.

  Your playbooks, topologies, reports and backups keep working. Run ``plan`` once after you upgrade, since you may notice these
  things:

  - An empty ``publish`` or ``subscribe`` list of a user now allows nothing. It used to allow everything.
  - ``verify`` fails some estates that it wrongly passed: a cluster without a leader, a copy that is stuck or full, and readers
    that acknowledge each other's messages. It also warns of missing nodes and of storage that is 80% full.
  - A deploy refuses more changes that would lose messages or not fit, and says which consent or setting it needs. A setting that is
    declared for a hand-written config, and is not in force there, now stops the deploy.
  - While ``nats_backup_dir`` is set, a stream is saved there before it is replaced, and ``backup`` keeps three generations. Both
    take more disk space.
  - A blank ``nats_approved_plan`` no longer lets a deploy delete anything. A plan from 1.1 has to be made again if it creates a
    bucket's mirror, or changes a user's permissions.
  - ``nats_cleanup_delete`` also purges the orphaned chunks in the copy of an object store.
  - The metrics of a run with ``--limit`` have the new label ``slice``.
  - While a restore, a failover or a change of nodes runs, its account has one more stream, named ``_LEAFWRIGHT_WORK_…``.
  - If you have run an nsc script of 1.1, remove the seeds of the leafnodes' signing keys from your keystore.
major_changes:
  - >-
    The manual has tutorials, how-to guides, reference and explanation, and ``make docs`` builds it as a web site. Its old pages point
    to the new ones.
  - >-
    ``examples/estate`` is a whole estate as a company would keep it in git, with pull-request workflows, scheduled jobs, alerts and a
    Grafana dashboard. It also runs on one machine.
bugfixes:
  - A restore of an origin together with its copy no longer warns that the later messages stay in that copy.
  - In the first seconds after a cluster had lost its majority, ``verify`` called it degraded, and advised to retire nodes.
  - >-
    When an old primary returned to a full new primary, the plan could name too few lost messages if publishers had sent some again.
