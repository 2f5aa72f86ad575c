map: ship-orders
description: Hand each totalled order to the warehouse's queue on ActiveMQ.

inputs:
  orders:
    from: kafka:orders.totalled
    card_mode: burst
    fetch_unit: 500
    adapter_scope: burst

outputs:
  shipments:
    to: amq:shipments
