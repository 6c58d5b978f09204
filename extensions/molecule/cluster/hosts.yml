---
all:
  hosts:
    edge:
  children:
    nats_hub:
      hosts:
        hub-[1:3]:
  vars:
    nats_topology:
      sites:
        hub: {hosts: nats_hub, accounts: [ORDERS, ANALYTICS]}
        edge: {hosts: [edge], accounts: [SHOP], leaf_of: {site: hub, accounts: {SHOP: ORDERS}}}
      streams:
        edge/SHOP/OUTBOX: {subjects: [orders.>], retention: workqueue}
        hub/ORDERS/ALL: {num_replicas: 3}
        hub/ANALYTICS/COPY: {num_replicas: 3}
      links:
        orders: {from: edge/SHOP/OUTBOX, to: hub/ORDERS/ALL}
        analytics: {from: hub/ORDERS/ALL, to: hub/ANALYTICS/COPY, consumer: durable}
