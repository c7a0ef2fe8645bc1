version: tapstate/v1
kind: source
id: shop
connector: mysql
mode: cdc
config: { url: "${SHOP_URL}" }
tables: [orders]
---
version: tapstate/v1
kind: source
id: depot
connector: postgres
mode: cdc
config: { url: "${DEPOT_URL}" }
tables: [shipments]
