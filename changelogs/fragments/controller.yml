---
minor_changes:
  - "On a cluster with ``run_on: host``, the NATS client runs on any node that answers."
  - A backup, a restore, a comparison, a drain and a rolling restart print their progress, at most once in ten seconds.
  - A deploy with nothing to do is faster, and prints fewer lines. More than three healthy members of a fleet's link
    share one line.
  - The playbook ``deploy`` applies its four tags itself. They work as before, but ``--list-tags`` no longer shows them.
security_fixes:
  - The records that a killed run leaves in Ansible's temporary directory are encrypted. They held ``nats_secret``.
bugfixes:
  - >-
    With ``run_on: host``, a restore of ten streams or more crashed Ansible, and so did a backup of many streams or a
    full comparison of many messages. Their number of tasks no longer grows with the work, unless it goes back and forth
    between two such sites.
  - >-
    A deploy reported a start, and passed, while a server that its pid file or unit did not name kept running with the old
    config. It now refuses.
  - Before nats-server 2.11, a deploy did not notice a config that had been edited, reloaded and then moved back.
  - A role with a ``when`` that was false for the play's first host did nothing for any host, and passed.
