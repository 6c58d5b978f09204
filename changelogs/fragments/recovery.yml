---
major_changes:
  - >-
    While ``nats_backup_dir`` is set, a stream is saved before a restore, a recreate or a failover deletes it, and is put
    back if its replacement fails. ``nats_backup_before_delete: false`` turns that off.
  - A failover, a restore and a recreate hold a lease in the server, so a second run waits or refuses.
  - >-
    Backups have generations. ``nats_backup_keep`` says how many, and ``nats_restore_before`` or ``nats_restore_from``
    restores an earlier one.
minor_changes:
  - A standby link takes a ``term``, and a run with a lower one is refused.
  - A plan is bound to its servers, and to the life of each stream that it deletes. Older plans still open.
  - A blank ``nats_approved_plan`` lets a deploy go on, but not delete anything or do what needs consent.
bugfixes:
  - An origin that was lost and deployed again within seconds, with its copy's site outside ``--limit``, could lose its
    first new messages. The run now waits up to 22 seconds, until the copy's source has noticed the loss.
  - Before nats-server 2.12.6, ``verify`` could pass a source that was stuck at a duplicate message.
  - consumer - ``reset_to`` needs consent while a source reads through the consumer, since that source would drop messages.
  - "``compare: full`` now also finds missing messages that have a ``Nats-Msg-Id``."
  - A planned switch kept a consumer that the standby already had, which could skip messages. The consumer now goes on from
    the earlier of both positions. After a switch, the new standby has a checkpoint at once.
  - Two deploys at once could both finish the hand-over of a link, and the copy then dropped messages. A run that resets a
    link's consumer now holds a lease.
  - A switch to a standby that lacks some of the primary's messages is refused with their number, unless you consent.
  - An old primary's unsent messages arrive once and with their headers, whatever the streams' limits are.
  - A missing primary is not created empty while its standby holds its messages.
  - A switch says how many deleted messages return, and how many acknowledged ones each consumer gets again.
  - A backup of a busy stream, bucket or object store is whole, and has every durable consumer.
  - A restore works under an account's storage and payload limits, and after ``max_msg_size`` was lowered.
  - A restore keeps the messages that a raised limit allows, and warns beforehand of those that are older than ``max_age``.
  - A switch no longer fails for a consumer that declares more replicas than the standby has.
  - On servers that would keep its old messages, a stream is not replaced while one of its replicas is offline.
  - "``deploy``, ``verify`` and ``backup`` fail while a restore is unfinished."
  - "``verify`` no longer passes a dead link because a neighbour has traffic, or holds up a busy workqueue link."
  - >-
    ``verify`` names a message over the copy's ``max_msg_size``, a paused durable, a durable's changed filter, an
    unfinished switch and a dead hub node as causes. A comparison says which messages it left out.
  - The origins at a retired edge are closed before they are drained, and their durables are deleted.
  - A connection that a server drops during its login gets a second try, before the site counts as unreachable.
  - A plan warns of a ``max_msg_size`` under which a source before 2.12.8 can store messages twice.
  - "A plan warns of a mirror with ``discard: new`` that can fill up before its origin. ``restore`` refuses the backup of a
    mirror that has passed over messages, since the restored mirror would store some twice."
