---
minor_changes:
  - >-
    The limits, mappings, exports, imports and users of an account are checked before anything is written, in the same way
    for configs, JWTs, Helm values, files to include and the nsc script.
  - A subject that holds a comma, pasted quotes or a wildcard of another broker gets a warning with its likely meaning.
  - A variable in a key, a list written as one text and a missing space after a colon are each named as the cause.
  - The files that ``render`` writes for an account hold its declared settings, and each user's permissions get a file.
  - The nsc script can run again, and then adds what is missing. It also adds your own exports and imports.
  - "``render`` says what Helm values leave to be done: the Secret, storage sizes, a CA, a creds file and nats-box's login."
  - "``nats_server_monitor_bind`` lets a container publish its monitoring port."
  - "``validate`` also refuses what the JWTs of our operator cannot hold, and a login by certificate without TLS."
security_fixes:
  - >-
    An empty ``publish`` or ``subscribe`` list of a user, or in ``default_permissions``, now allows nothing. It used to
    allow everything. The plan shows each user that this restricts. To leave a direction open, remove its key.
bugfixes:
  - In operator mode, a change of an account's stream imports left its leafnodes connected without subscriptions. ``deploy``
    now reconnects them, also if an earlier push is the cause.
  - >-
    A setting or a user that is declared for a spliced config, or a setting of an existing operator's account, is compared
    with what is there. One that is not in force now stops the deploy, where it used to be passed over.
  - The nsc script refuses limits, mappings and users, which it used to leave out. It runs the same checks as a push.
  - The nsc script keeps no seed of a leaf's signing key, which nsc could pick to sign other users.
  - "Operator mode works with ``run_on: host``, and asks every node of a supercluster."
  - >-
    JWTs carry ``response_threshold``, ``latency``, ``allow_trace``, ``share``, ``cluster_traffic`` and chunked responses.
    A mapping's destination with a weight of 0% gets no messages.
  - A JWT that nsc has pulled and pushed is no longer pushed again by the next deploy.
  - A mirror across a leaf of a hub in operator mode no longer gets a false warning of messages that are stored twice.
  - Helm values give a leaf its hub's private CA, turn the memory store on for ``max_mem``, and keep all names text.
