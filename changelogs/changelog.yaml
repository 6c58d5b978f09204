---
ancestor: null
releases:
  1.0.0:
    release_date: "2026-12-25"
    changes:
      release_summary: The first release.
  1.1.0:
    release_date: "2026-12-26"
    changes:
      release_summary: >-
        Links now survive lost disks, restores and failovers. They run in operator mode, in superclusters, in containers
        and on Kubernetes.
      major_changes:
        - The playbook ``plan`` shows one line for each change, and ``nats_approved_plan`` holds a deploy to it.
        - >-
          The playbooks ``backup``, ``restore`` and ``checkpoint`` and links with ``mode: standby`` recover from a lost site.
        - >-
          ``verify`` and ``source_progress`` report whether a copy has lost, skipped or doubled messages. ``deploy``
          starts a missing origin after its copies, and repairs a link whose end was put back.
        - >-
          A site with ``auth: operator`` gets its grants in account JWTs. ``audit`` and ``adopt`` read JWTs.
        - A site with ``clusters`` is a supercluster.
        - Applications can call ``services`` and be ``writers`` of a bucket across accounts and leaves.
      minor_changes:
        - Leaves connect over WebSocket, and log in by nkey or certificate. A whole config can be one without accounts.
        - Servers can run in containers, and ``render`` writes Helm values or ``nsc`` commands.
        - >-
          ``verify`` writes Prometheus metrics, compares content with ``compare``, and warns of a backlog near a limit
          and of an expiring certificate. A healthy link passes at its next heartbeat.
        - The playbook ``validate`` checks a topology without servers or secrets.
        - New modules are ``stream_backup``, ``stream_restore`` and ``account_grants``.
        - >-
          New settings are ``on_change``, ``on_gap``, ``history_since``, ``former_names``, ``nats_site_name``,
          ``nats_secret_previous``, and a fleet member's own entries.
        - A link that is removed, or whose edge retires, first works off its backlog.
        - Plays show only the tasks that apply, and those have tags.
        - A role that fails for several reasons lists them in its result's ``problems``, and no longer in ``msg`` too.
        - The first ``deploy`` after the upgrade adds to the metadata of linked streams, so it reports a change.
      bugfixes:
        - More changes that cost messages need consent, and check mode predicts more of what the server refuses.
        - A copy that has passed over messages fails ``verify``. A slow leaf no longer fails it as a missing grant.
        - A source no longer passes over the first messages of a durable that is created anew.
        - A copy whose ``placement`` changes is detached while it moves, since it could lose messages.
        - A ``ws://`` address in ``leaf_urls`` no longer locks the leaf out.
        - >-
          A topology is refused if its own stream imports form a cycle, or if its own export would cut a reader's pulls
          to one reply.
        - A read whose answer a single server loses is sent again. A server that has just started can lose one.
        - The pattern ``nats_hosts`` also bounds what ``jetstream`` writes and prunes.
        - The audit has more findings, and no longer passes a server in operator mode unread.
