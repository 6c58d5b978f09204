---
ancestor: null
releases:
  1.0.0:
    changes:
      release_summary: The first release.
    release_date: '2026-12-25'
  1.1.0:
    changes:
      bugfixes:
        - A ``ws://`` address in ``leaf_urls`` no longer locks the leaf out.
        - A copy that has passed over messages fails ``verify``. A slow leaf no longer
          fails it as a missing grant.
        - A copy whose ``placement`` changes is detached while it moves, since it
          could lose messages.
        - A read whose answer a single server loses is sent again. A server that has
          just started can lose one.
        - A source no longer passes over the first messages of a durable that is created
          anew.
        - A topology is refused if its own stream imports form a cycle, or if its
          own export would cut a reader's pulls to one reply.
        - More changes that cost messages need consent, and check mode predicts more
          of what the server refuses.
        - The audit has more findings, and no longer passes a server in operator mode
          unread.
        - The pattern ``nats_hosts`` also bounds what ``jetstream`` writes and prunes.
      major_changes:
        - 'A site with ``auth: operator`` gets its grants in account JWTs. ``audit``
          and ``adopt`` read JWTs.'
        - A site with ``clusters`` is a supercluster.
        - Applications can call ``services`` and be ``writers`` of a bucket across
          accounts and leaves.
        - The playbook ``plan`` shows one line for each change, and ``nats_approved_plan``
          holds a deploy to it.
        - 'The playbooks ``backup``, ``restore`` and ``checkpoint`` and links with
          ``mode: standby`` recover from a lost site.'
        - '``verify`` and ``source_progress`` report whether a copy has lost, skipped
          or doubled messages. ``deploy`` starts a missing origin after its copies,
          and repairs a link whose end was put back.'
      minor_changes:
        - A link that is removed, or whose edge retires, first works off its backlog.
        - A role that fails for several reasons lists them in its result's ``problems``,
          and no longer in ``msg`` too.
        - Leaves connect over WebSocket, and log in by nkey or certificate. A whole
          config can be one without accounts.
        - New modules are ``stream_backup``, ``stream_restore`` and ``account_grants``.
        - New settings are ``on_change``, ``on_gap``, ``history_since``, ``former_names``,
          ``nats_site_name``, ``nats_secret_previous``, and a fleet member's own entries.
        - Plays show only the tasks that apply, and those have tags.
        - Servers can run in containers, and ``render`` writes Helm values or ``nsc``
          commands.
        - The first ``deploy`` after the upgrade adds to the metadata of linked streams,
          so it reports a change.
        - The playbook ``validate`` checks a topology without servers or secrets.
        - '``verify`` writes Prometheus metrics, compares content with ``compare``,
          and warns of a backlog near a limit and of an expiring certificate. A healthy
          link passes at its next heartbeat.'
      release_summary: Links now survive lost disks, restores and failovers. They
        run in operator mode, in superclusters, in containers and on Kubernetes.
    release_date: '2026-12-26'
  1.2.0:
    changes:
      bugfixes:
        - A JWT that nsc has pulled and pushed is no longer pushed again by the next
          deploy.
        - A backup of a busy stream, bucket or object store is whole, and has every
          durable consumer.
        - A connection that a server drops during its login gets a second try, before
          the site counts as unreachable.
        - A copy whose account or store is full now has the cause ``copy_full``.
        - A deploy could lower ``max_file_store`` or an account's limit below what
          the streams reserve. nats-server 2.10 then started without one of them.
          That is now refused before any config is written.
        - A deploy now and then failed, or left a cluster degraded, because nats-server
          2.10 had started without being able to send Raft messages. Such a node is
          now started again.
        - The repair of a link from a workqueue or interest stream in a cluster could
          lose the messages that it was to copy. It set the consumer back before the
          cluster had paused it.
        - The repair of a link that had skipped a workqueue's messages could store later
          messages twice, if the copy had not acknowledged them yet.
        - '``backup`` saved nothing of an account while one of its streams lay on a
          dead node. It now saves the other streams.'
        - A deploy reported a start, and passed, while a server that its pid file
          or unit did not name kept running with the old config. It now refuses.
        - A host with streams on its disk could join a cluster, which deleted them.
          That is refused now.
        - A link that its origin's ``consumer_limits`` would shut out is refused before
          anything is built.
        - A mirror across a leaf of a hub in operator mode no longer gets a false
          warning of messages that are stored twice.
        - A missing primary is not created empty while its standby holds its messages.
        - A plan names the user and the subject of a changed permission, even if a
          link needs the same subject. A blank ``nats_approved_plan`` no longer lets
          such a permission be removed from a client. A plan of 1.1 with such a change
          has to be made and approved again.
        - A plan warns of a ``max_msg_size`` under which a source before 2.12.8 can
          store messages twice.
        - 'A plan warns of a mirror with ``discard: new`` that can fill up before
          its origin. ``restore`` refuses the backup of a mirror that has passed over
          messages, since the restored mirror would store some twice.'
        - A planned switch kept a consumer that the standby already had, which could
          skip messages. The consumer now goes on from the earlier of both positions.
          After a switch, the new standby has a checkpoint at once.
        - A replicated stream was refused for its account's limit although nats-server
          before 2.12.9, or 2.14.0, admits it. Each version's own count now decides.
        - A restore keeps the messages that a raised limit allows, and warns beforehand
          of those that are older than ``max_age``.
        - A restore of an origin together with its copy no longer warns that the later
          messages stay in that copy.
        - A restore works under an account's storage and payload limits, and after
          ``max_msg_size`` was lowered.
        - A role with a ``when`` that was false for the play's first host did nothing
          for any host, and passed.
        - A rolling restart emptied memory streams with one replica in silence. The
          plan now names them and counts their messages.
        - A run waits for every stream that it moves, and fails if the server has
          lost messages on the way. Before 2.12, a plan warns of that, and the stream
          is first saved under ``nats_backup_dir``.
        - A setting or a user that is declared for a spliced config, or a setting
          of an existing operator's account, is compared with what is there. One that
          is not in force now stops the deploy, where it used to be passed over.
        - A stream's ``placement`` and ``num_replicas`` can change in one deploy.
        - A switch no longer fails for a consumer that declares more replicas than
          the standby has.
        - A switch says how many deleted messages return, and how many acknowledged
          ones each consumer gets again.
        - A switch to a standby that lacks some of the primary's messages is refused
          with their number, unless you consent.
        - An account of a hand-written config no longer needs JetStream if the topology
          declares no stream in it.
        - An export that lets only one reply through is reported as that, and not
          as a subject that does not cross.
        - An old primary's unsent messages arrive once and with their headers, whatever
          the streams' limits are.
        - An origin that was lost and deployed again within seconds, with its copy's
          site outside ``--limit``, could lose its first new messages. The run now
          waits up to 22 seconds, until the copy's source has noticed the loss.
        - Before nats-server 2.11, a deploy did not notice a config that had been
          edited, reloaded and then moved back.
        - Before nats-server 2.12.6, ``verify`` could pass a source that was stuck
          at a duplicate message.
        - Error 10008 says what to check, and that a single server with a cluster
          block never elects a leader.
        - Helm values give a leaf its hub's private CA, turn the memory store on for
          ``max_mem``, and keep all names text.
        - If an account read two consumers with the same stream name and consumer
          name, as from each member of a fleet, an acknowledgement for one also acknowledged
          a message of the other. ``verify`` now fails such readers until their sites
          have ``subject_format`` v2, and ``validate`` warns. It also warns of push
          consumers whose readers get each other's messages.
        - In operator mode, a change of an account's stream imports left its leafnodes
          connected without subscriptions. ``deploy`` now reconnects them, also if
          an earlier push is the cause.
        - JWTs carry ``response_threshold``, ``latency``, ``allow_trace``, ``share``,
          ``cluster_traffic`` and chunked responses. A mapping's destination with
          a weight of 0% gets no messages.
        - Lowering ``num_replicas`` could keep the replica on a node that the topology
          lacks. That is refused now.
        - On servers that would keep its old messages, a stream is not replaced while
          one of its replicas is offline.
        - 'Operator mode works with ``run_on: host``, and asks every node of a supercluster.'
        - Services that share a subject are warned of where one call would reach an
          account along two paths.
        - The nsc script keeps no seed of a leaf's signing key, which nsc could pick
          to sign other users.
        - The nsc script refuses limits, mappings and users, which it used to leave
          out. It runs the same checks as a push.
        - The origins at a retired edge are closed before they are drained, and their
          durables are deleted.
        - Two deploys at once could both finish the hand-over of a link, and the copy
          then dropped messages. A run that resets a link's consumer now holds a lease.
        - 'With ``run_on: host``, a restore of ten streams or more crashed Ansible,
          and so did a backup of many streams or a full comparison of many messages.
          Their number of tasks no longer grows with the work, unless it goes back
          and forth between two such sites.'
        - '``compare: full`` now also finds missing messages that have a ``Nats-Msg-Id``.'
        - '``deploy``, ``verify`` and ``backup`` fail while a restore is unfinished.'
        - '``plan`` refuses TLS files that are missing on a host or on the controller,
          also before the server is installed and for a container.'
        - '``verify`` names a message over the copy''s ``max_msg_size``, a paused
          durable, a durable''s changed filter, an unfinished switch and a dead hub
          node as causes. A comparison says which messages it left out.'
        - '``verify`` no longer passes a dead link because a neighbour has traffic,
          or holds up a busy workqueue link.'
        - '``verify`` now counts what a mirror with ``discard_new_per_subject`` has
          just refused and its workqueue has dropped.'
        - '``verify`` passed a source whose copy refused a message with a ``Nats-Msg-Id``,
          because its subject was full or the message was larger than the room that
          was left.'
        - '``verify`` failed every link of an account while one of its streams lay on
          a dead node. It now fails only the links of that stream.'
        - '``verify`` passed for a cluster without a meta leader, and for a site without
          streams that did not answer. Both fail now. The first has the cause ``no_quorum``,
          which names the missing nodes.'
        - '``verify`` took a mirror that had misplaced messages after being full for
          one with a recreated origin, and said that a recopy would double nothing.'
        - consumer - ``reset_to`` needs consent while a source reads through the consumer,
          since that source would drop messages.
      major_changes:
        - A cluster's ``retired`` lists nodes to remove. ``deploy`` drains a live
          node, stops it, removes it and keeps it from starting again. It removes
          a dead node and rebuilds its replicas, with consent for whatever only that
          node held.
        - A failover, a restore and a recreate hold a lease in the server, so a second
          run waits or refuses.
        - Backups have generations. ``nats_backup_keep`` says how many, and ``nats_restore_before``
          or ``nats_restore_from`` restores an earlier one.
        - The manual has tutorials, how-to guides, reference and explanation, and
          ``make docs`` builds it as a web site. Its old pages point to the new ones.
        - The new playbook ``rebalance`` evens out the replicas and leaders of each
          cluster.
        - The topology's ``apps`` say what each application publishes, consumes, reads,
          writes, calls and serves. Each gets a login with the least permissions for
          that, in configs, splices, JWTs, Helm values, nsc scripts and files to include.
          Logins rotate without an outage, and ``verify`` proves that each has its
          permissions and no more.
        - 'While ``nats_backup_dir`` is set, a stream is saved before a restore, a
          recreate or a failover deletes it, and is put back if its replacement fails.
          ``nats_backup_before_delete: false`` turns that off.'
        - '``examples/estate`` is a whole estate as a company would keep it in git,
          with pull-request workflows, scheduled jobs, alerts and a Grafana dashboard.
          It also runs on one machine.'
      minor_changes:
        - A backup, a restore, a comparison, a drain and a rolling restart print their
          progress, at most once in ten seconds.
        - A blank ``nats_approved_plan`` lets a deploy go on, but not delete anything
          or do what needs consent.
        - A bucket's new mirror or standby takes its origin's ``ttl`` and ``history``
          unless it declares its own. Existing copies stay as they are, and a run
          warns of each copy that outlives its origin's keys. A plan of 1.1 that creates
          such a mirror has to be made and approved again.
        - A deploy that cannot reach a host says what can be done without it, and
          gives the ``--limit`` for that.
        - A deploy with nothing to do is faster, and prints fewer lines. More than
          three healthy members of a fleet's link share one line.
        - A plan is bound to its servers, and to the life of each stream that it deletes.
          Older plans still open.
        - A service needs no ``callers`` if an app calls or serves it.
        - 'A service takes ``answers: many``, so that a caller in another account
          gets the answer of every instance.'
        - 'A service takes ``discoverable: true``, so that its callers find its instances
          through micro, and no other service.'
        - A standby link takes a ``term``, and a run with a lower one is refused.
        - A subject that holds a comma, pasted quotes or a wildcard of another broker
          gets a warning with its likely meaning.
        - A variable in a key, a list written as one text and a missing space after
          a colon are each named as the cause.
        - Before nats-server 2.12.8, a restore or a repair warns that the source can
          pass over its first message.
        - Modules log in with ``NATS_JWT`` and ``NATS_SEED``, as the ``nats`` CLI
          does.
        - New nodes of a running cluster join one at a time. A plan has a line for
          each node that joins or leaves, prints no route lists, and has one line
          for a fleet's new hub addresses.
        - 'On a cluster with ``run_on: host``, the NATS client runs on any node that
          answers.'
        - The audit has the findings ``invalid_url``, ``misplaced_tls``, ``cluster_of_one``
          and ``expiring_creds``.
        - The example alerts include ``NatsApplicationBlocked`` and ``NatsLeafCredsExpiring``.
        - The files that ``render`` writes for an account hold its declared settings,
          and each user's permissions get a file.
        - The history of a mirror that can fill before its origin is ``unknown`` instead
          of ``whole``, and ``verify`` warns where a loss at a copy's limit would
          not show.
        - The limits, mappings, exports, imports and users of an account are checked
          before anything is written, in the same way for configs, JWTs, Helm values,
          files to include and the nsc script.
        - The lookup ``app`` and the filter ``app_permissions`` give an app's login
          and its permissions to your own templates. With ``nats_creds_dir``, ``deploy``
          writes a context of the nats CLI for each app.
        - The metrics of a run with ``--limit`` have the label ``slice``, so that
          several jobs no longer collide in the node exporter. ``nats_verify_slice``
          sets it. The series of other runs are unchanged.
        - The nsc script can run again, and then adds what is missing. It also adds
          your own exports and imports.
        - The playbook ``deploy`` applies its four tags itself. They work as before,
          but ``--list-tags`` no longer shows them.
        - '``adopt`` turns a hand-written user into an app where its permissions fit.'
        - '``audit`` warns of a user who may pull but not acknowledge, watch but not
          answer flow control, or send requests without an inbox. The code is ``unfinished_operation``.'
        - '``docs/how-to/one-to-three.md`` shows how a single server becomes a cluster,
          by backup and restore.'
        - '``nats_server_monitor_bind`` lets a container publish its monitoring port.'
        - '``render`` says what Helm values leave to be done: the Secret, storage
          sizes, a CA, a creds file and nats-box''s login.'
        - '``validate`` also refuses what the JWTs of our operator cannot hold, and
          a login by certificate without TLS.'
        - '``validate`` warns of a cluster of two nodes, a stream of two replicas,
          and a standby whose supercluster has no quorum without the primary''s cluster.'
        - '``validate``, ``plan`` and ``deploy`` add up what streams reserve of each
          store and each account, and refuse with the figures. That includes the overbooking
          with which a single server starts only at random. ``plan`` and ``deploy``
          only warn of overbooking that they do not make worse. See ``docs/reference/capacity.md``.'
        - '``validate``, ``plan`` and ``deploy`` warn of a source that can pass over
          the messages which its copy refuses, and of more such mirrors.'
        - '``verify`` and ``audit`` warn 30 days before a leaf''s creds end, and give
          the date once they have. The report has ``creds``, and the metrics have
          ``leafwright_creds_expiry_timestamp_seconds``.'
        - '``verify`` gives the size of the chunks that the copy of an object store
          keeps of replaced and deleted objects. ``cleanup`` lists them, and with
          ``nats_cleanup_delete`` it now purges them too.'
        - '``verify`` reports missing and stray nodes, missing replicas and how many
          nodes a site can lose, under the report''s key ``sites``, on its page, and
          in new metrics and alerts. ``nats_verify_on_degraded: fail`` fails the play
          for them.'
        - '``verify`` warns when a store, a disk or an account is 80% full, or as
          ``nats_verify_storage_warning`` says, and reports all of them under ``storage``.
          ``nats_verify_disks`` lets it log in to the hosts to measure their disks.'
      release_summary: "The collection now looks after clusters and applications too.\
        \ It replaces nodes, checks that streams fit, and gives each\napplication\
        \ a login with the least permissions. Restores and failovers save a stream\
        \ before they replace it, and many ways to\nlose a message in a passing play\
        \ are closed. The manual is arranged by task, and comes with a whole example\
        \ estate.\n\nYour playbooks, topologies, reports and backups keep working.\
        \ Run ``plan`` once after you upgrade, since you may notice these\nthings:\n\
        \n- An empty ``publish`` or ``subscribe`` list of a user now allows nothing.\
        \ It used to allow everything.\n- ``verify`` fails some estates that it wrongly\
        \ passed: a cluster without a leader, a copy that is stuck or full, and readers\n\
        \  that acknowledge each other's messages. It also warns of missing nodes\
        \ and of storage that is 80% full.\n- A deploy refuses more changes that would\
        \ lose messages or not fit, and says which consent or setting it needs. A\
        \ setting that is\n  declared for a hand-written config, and is not in force\
        \ there, now stops the deploy.\n- While ``nats_backup_dir`` is set, a stream\
        \ is saved there before it is replaced, and ``backup`` keeps three generations.\
        \ Both\n  take more disk space.\n- A blank ``nats_approved_plan`` no longer\
        \ lets a deploy delete anything. A plan from 1.1 has to be made again if it\
        \ creates a\n  bucket's mirror, or changes a user's permissions.\n- ``nats_cleanup_delete``\
        \ also purges the orphaned chunks in the copy of an object store.\n- The metrics\
        \ of a run with ``--limit`` have the new label ``slice``.\n- While a restore,\
        \ a failover or a change of nodes runs, its account has one more stream, named\
        \ ``_LEAFWRIGHT_WORK_\u2026``.\n- If you have run an nsc script of 1.1, remove\
        \ the seeds of the leafnodes' signing keys from your keystore.\n"
      security_fixes:
        - An empty ``publish`` or ``subscribe`` list of a user, or in ``default_permissions``,
          now allows nothing. It used to allow everything. The plan shows each user
          that this restricts. To leave a direction open, remove its key.
        - The records that a killed run leaves in Ansible's temporary directory are
          encrypted. They held ``nats_secret``.
    fragments:
      - apps.yml
      - capacity.yml
      - clusters.yml
      - controller.yml
      - copies-and-plans.yml
      - full-copies.yml
      - recovery.yml
      - release.yml
      - services-and-monitoring.yml
      - targets.yml
    modules:
      - description: Tell whether a host's server may be left as it is (internal)
        name: estate_glance
        namespace: ''
    plugins:
      filter:
        - description: The least permissions that an app needs
          name: app_permissions
          namespace: null
      lookup:
        - description: How an app's clients connect
          name: app
          namespace: null
    release_date: '2026-12-31'
