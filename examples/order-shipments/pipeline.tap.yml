version: tapstate/v1
kind: pipeline
id: order-shipments
source: [shop, depot]
transforms:
  - id: with-shipments
    type: nest
    from: { order: shop.orders, shipment: depot.shipments }
    root:
      from: order
      key: [id]
      embed:
        - from: shipment
          on: { order_id: id }
          as: array
          path: shipments
          arrayKey: [id]
view:
  id: order_state
  from: with-shipments
  primary_key: id
