version: tapstate/v1
kind: source
id: store
connector: postgres
config:
  connection: shop
mode: cdc
tables: [orders, products]
---
version: tapstate/v1
kind: pipeline
id: open-orders
metadata:
  description: Each order that is still to be paid, with its product
source: store
transforms:
  - id: unpaid
    type: filter
    from: orders
    expr: after.state == 'placed'
  - id: with_product
    type: nest
    from: {order: unpaid, item: products}
    root:
      from: order
      embed:
        - {from: item, on: {id: product}, as: object, path: item}
view:
  id: open_orders
  from: with_product
  primary_key: id
serve:
  query:
    - type: rest
