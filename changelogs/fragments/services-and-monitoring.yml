---
minor_changes:
  - "A service takes ``answers: many``, so that a caller in another account gets the answer of every instance."
  - "A service takes ``discoverable: true``, so that its callers find its instances through micro, and no other service."
  - >-
    The metrics of a run with ``--limit`` have the label ``slice``, so that several jobs no longer collide in the node
    exporter. ``nats_verify_slice`` sets it. The series of other runs are unchanged.
  - The example alerts include ``NatsApplicationBlocked`` and ``NatsLeafCredsExpiring``.
  - >-
    ``verify`` and ``audit`` warn 30 days before a leaf's creds end, and give the date once they have. The report has
    ``creds``, and the metrics have ``leafwright_creds_expiry_timestamp_seconds``.
  - The audit has the findings ``invalid_url``, ``misplaced_tls``, ``cluster_of_one`` and ``expiring_creds``.
  - Modules log in with ``NATS_JWT`` and ``NATS_SEED``, as the ``nats`` CLI does.
bugfixes:
  - An account of a hand-written config no longer needs JetStream if the topology declares no stream in it.
  - Services that share a subject are warned of where one call would reach an account along two paths.
  - Error 10008 says what to check, and that a single server with a cluster block never elects a leader.
  - An export that lets only one reply through is reported as that, and not as a subject that does not cross.
