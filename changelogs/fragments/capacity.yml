---
minor_changes:
  - >-
    ``validate``, ``plan`` and ``deploy`` add up what streams reserve of each store and each account, and refuse with the
    figures. That includes the overbooking with which a single server starts only at random. ``plan`` and ``deploy`` only
    warn of overbooking that they do not make worse. See ``docs/reference/capacity.md``.
  - "``docs/how-to/one-to-three.md`` shows how a single server becomes a cluster, by backup and restore."
bugfixes:
  - >-
    A deploy could lower ``max_file_store`` or an account's limit below what the streams reserve. nats-server 2.10 then
    started without one of them. That is now refused before any config is written.
  - >-
    A replicated stream was refused for its account's limit although nats-server before 2.12.9, or 2.14.0, admits it.
    Each version's own count now decides.
