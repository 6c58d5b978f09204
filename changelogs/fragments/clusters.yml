---
major_changes:
  - A cluster's ``retired`` lists nodes to remove. ``deploy`` drains a live node, stops it, removes it and keeps it from
    starting again. It removes a dead node and rebuilds its replicas, with consent for whatever only that node held.
  - The new playbook ``rebalance`` evens out the replicas and leaders of each cluster.
minor_changes:
  - New nodes of a running cluster join one at a time. A plan has a line for each node that joins or leaves, prints no
    route lists, and has one line for a fleet's new hub addresses.
  - "``verify`` reports missing and stray nodes, missing replicas and how many nodes a site can lose, under the report's
    key ``sites``, on its page, and in new metrics and alerts. ``nats_verify_on_degraded: fail`` fails the play for them."
  - "``verify`` warns when a store, a disk or an account is 80% full, or as ``nats_verify_storage_warning`` says, and
    reports all of them under ``storage``. ``nats_verify_disks`` lets it log in to the hosts to measure their disks."
  - "``validate`` warns of a cluster of two nodes, a stream of two replicas, and a standby whose supercluster has no quorum
    without the primary's cluster."
bugfixes:
  - "``verify`` passed for a cluster without a meta leader, and for a site without streams that did not answer. Both fail
    now. The first has the cause ``no_quorum``, which names the missing nodes."
  - A rolling restart emptied memory streams with one replica in silence. The plan now names them and counts their messages.
  - A copy whose account or store is full now has the cause ``copy_full``.
  - Lowering ``num_replicas`` could keep the replica on a node that the topology lacks. That is refused now.
  - A host with streams on its disk could join a cluster, which deleted them. That is refused now.
