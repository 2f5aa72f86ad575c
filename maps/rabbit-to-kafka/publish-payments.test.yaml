tests:
  publishes settled payments in minor units, keyed by account:
    set:
      inputs.payments.fetch_unit: 2
    given:
      payments:
        - {id: P-1, account: ACC-1, status: settled, amount: 171.93, currency: EUR, at: "2026-03-02T09:01:56Z"}
        - {id: P-2, account: ACC-2, status: pending, amount: 5.00, currency: EUR, at: "2026-03-02T09:02:00Z"}
        - {id: P-3, account: ACC-2, status: settled, amount: 0.29, currency: GBP, at: "2026-03-02T09:03:00Z"}
        - {id: P-4, account: ACC-1, status: settled, amount: -1, currency: EUR, at: "2026-03-02T09:04:00Z"}
    expect:
      outputs:
        settled:
          messages:
            - key: ACC-1
              body: {id: P-1, account: ACC-1, minor_units: 17193, currency: EUR, at: "2026-03-02T09:01:56Z"}
            - key: ACC-2
              body: {id: P-3, account: ACC-2, minor_units: 29, currency: GBP, at: "2026-03-02T09:03:00Z"}
      rejected:
        payments: [amount]

  rejects a payment with no message id:
    given:
      payments:
        messages:
          - id: null
            body: {id: P-1, account: ACC-1, status: settled, amount: 1, currency: EUR, at: "2026-03-02T09:00:00Z"}
    expect:
      outputs:
        settled: []
      rejected:
        payments: [it has no message id]
