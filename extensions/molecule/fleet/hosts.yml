---
all:
  hosts:
    hub:
  children:
    nats_stores:
      hosts:
        store-[1:2]:
  vars:
    nats_topology:
      sites:
        hub: {hosts: [hub], accounts: [ORDERS]}
        stores:
          each: nats_stores
          run_on: host
          accounts: [SHOP]
          leaf_of: {site: hub, accounts: {SHOP: ORDERS}}
      streams:
        stores/SHOP/OUTBOX: {subjects: ["orders.{site}.>"], retention: workqueue}
        hub/ORDERS/ALL: {}
        hub/ORDERS/CATALOG: {subjects: [catalog.>]}
        stores/SHOP/CATALOG: {}
      links:
        orders: {from: stores/SHOP/OUTBOX, to: hub/ORDERS/ALL}
        catalog: {from: hub/ORDERS/CATALOG, to: stores/SHOP/CATALOG, mode: mirror}
