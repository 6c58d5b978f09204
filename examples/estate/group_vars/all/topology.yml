---
nats_topology:
  name: shop

  sites:
    # A cluster of three nodes.
    hub:
      hosts: nats_hub
      version: "{{ nats_install_version }}"
      accounts: [ORDERS, ANALYTICS]
    # One server in another data centre, which can take over the web shop's orders.
    dr:
      hosts: nats_dr
      version: "{{ nats_install_version }}"
      accounts: [ORDERS]
      leaf_of: {site: hub, accounts: {ORDERS: ORDERS}}
    # A fleet: each host of the group is a site of its own, named after the host.
    stores:
      each: nats_stores
      version: "{{ nats_install_version }}"
      accounts: [SHOP]
      leaf_of: {site: hub, accounts: {SHOP: ORDERS}}

  streams:
    # A sale waits here until the hub has stored it. A full outbox refuses new sales, and drops no old one.
    stores/SHOP/OUTBOX:
      subjects: ["sales.{site}.>"]
      retention: workqueue
      max_bytes: 50MiB
      discard: new
    hub/ORDERS/SALES:
      num_replicas: 3
      max_age: 90d
      max_bytes: 100MiB
    hub/ANALYTICS/SALES:
      num_replicas: 3
      max_bytes: 100MiB
    hub/ORDERS/WEB:
      subjects: [orders.>]
      num_replicas: 3
      max_bytes: 50MiB
    dr/ORDERS/WEB:
      max_bytes: 50MiB

  buckets:
    hub/ORDERS/prices:
      num_replicas: 3
      max_bytes: 10MiB
    stores/SHOP/prices:
      max_bytes: 10MiB

  links:
    # From every store up to the hub.
    sales:
      from: stores/SHOP/OUTBOX
      to: hub/ORDERS/SALES
    # From one account of the hub to the other.
    analytics:
      from: hub/ORDERS/SALES
      to: hub/ANALYTICS/SALES
    # From the hub down to every store.
    prices:
      from: hub/ORDERS/prices
      to: stores/SHOP/prices
      mode: mirror
    # To fail over, change `primary` and raise `term`.
    web-standby:
      from: hub/ORDERS/WEB
      to: dr/ORDERS/WEB
      mode: standby
      primary: origin
      term: 1

  consumers:
    hub/ORDERS/WEB/billing:
      ack_wait: 30s

  apps:
    till:
      in: stores/SHOP
      publishes: [stores/SHOP/OUTBOX]
      reads: [stores/SHOP/prices]
    webshop:
      in: hub/ORDERS
      publishes: [hub/ORDERS/WEB]
    billing:
      in: hub/ORDERS
      consumes: [hub/ORDERS/WEB/billing]
    pricing:
      in: hub/ORDERS
      writes: [hub/ORDERS/prices]
