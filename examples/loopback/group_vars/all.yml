---
# Every login is derived from this one secret. For real hosts, keep it in a vault.
nats_secret: "{{ lookup('ansible.builtin.env', 'NATS_SECRET') }}"

nats_topology:
  name: shop
  sites:
    hub:
      hosts: nats_hub
      accounts: [ORDERS, ANALYTICS]
    ams:
      hosts: [edge-ams]
      accounts: [SHOP]
      leaf_of: {site: hub, accounts: {SHOP: ORDERS}}

  streams:
    ams/SHOP/OUTBOX: {subjects: [orders.ams.>], retention: workqueue}
    hub/ORDERS/ALL: {max_age: 30d}
    hub/ANALYTICS/ORDERS_COPY: {}
    hub/ORDERS/CATALOG: {subjects: [catalog.>]}
    ams/SHOP/CATALOG: {}

  links:
    # Up the leaf connection. An order leaves the edge's workqueue once the hub has stored it.
    ams-orders:
      from: ams/SHOP/OUTBOX
      to: hub/ORDERS/ALL
    # From one account to another.
    analytics:
      from: hub/ORDERS/ALL
      to: hub/ANALYTICS/ORDERS_COPY
    # Down the leaf connection.
    catalog:
      from: hub/ORDERS/CATALOG
      to: ams/SHOP/CATALOG
      mode: mirror
