---
minor_changes:
  - >-
    ``validate``, ``plan`` and ``deploy`` warn of a source that can pass over the messages which its copy refuses, and of
    more such mirrors.
  - >-
    The history of a mirror that can fill before its origin is ``unknown`` instead of ``whole``, and ``verify`` warns where
    a loss at a copy's limit would not show.
  - Before nats-server 2.12.8, a restore or a repair warns that the source can pass over its first message.
bugfixes:
  - >-
    ``verify`` passed a source whose copy refused a message with a ``Nats-Msg-Id``, because its subject was full or the
    message was larger than the room that was left.
  - "``verify`` now counts what a mirror with ``discard_new_per_subject`` has just refused and its workqueue has dropped."
  - >-
    ``verify`` took a mirror that had misplaced messages after being full for one with a recreated origin, and said that a
    recopy would double nothing.
