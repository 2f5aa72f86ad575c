sql:
  db: tables.sql                   # with its customers

tests:
  keeps the latest state of each order, with its customer's tax:
    given:
      events:
        - {order: B-1, customer: 101, status: placed, net: 100.00, at: "2026-03-02T09:00:00Z"}
        - {order: B-2, customer: 104, status: placed, net: 84.41, at: "2026-03-02T09:10:00Z"}
        - {order: B-1, customer: 101, status: paid, net: 100.00, at: "2026-03-02T09:20:00Z"}
    expect:
      outputs:
        orders:
          - {id: B-1, customer: 101, country: DE, status: paid, gross: 119.00, changed: "2026-03-02T09:20:00Z"}
          - {id: B-2, customer: 104, country: FI, status: placed, gross: 105.93, changed: "2026-03-02T09:10:00Z"}

  rejects an unknown customer, and a status that the table refuses:
    given:
      events:
        - {order: B-1, customer: 999, status: placed, net: 1, at: "2026-03-02T09:00:00Z"}
        - {order: B-2, customer: 105, status: mislaid, net: 1, at: "2026-03-02T09:00:00Z"}
        - {order: B-3, customer: 105, status: placed, net: 1, at: "2026-03-02T09:00:00Z"}
    expect:
      outputs:
        orders:
          partial: true
          bodies:
            - {id: B-3, gross: 1}
      rejected:
        events: ["999", status]
