tests:
  totals each order and confirms it:
    given:
      orders: orders.xml
    expect:
      outputs:
        priced:
          - {id: 1001, shop: Web & Phone, sent: 2026-04-27, city: Zürich, total: 40.00}
          - {id: 1002, shop: Web & Phone, sent: 2026-04-27, city: Lyon, total: 0.30}
        confirmations:
          - {"@order": 1001, shop: Web & Phone, total: 40.00}
          - {"@order": 1002, shop: Web & Phone, total: 0.30}

  writes nothing from a document that breaks off:
    given:
      orders:
        text: |
          <orders xmlns="urn:example:orders">
            <header><shop>Web</shop><sent>2026-04-27</sent></header>
            <order id="1">
    expect:
      error: orders.xml
      outputs:
        priced: []
        confirmations: []
