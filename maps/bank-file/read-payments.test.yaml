tests:
  reads signed amounts, and falls back on the header's date:
    given:
      bank: payments.dat
    expect:
      outputs:
        payments:
          partial: true
          bodies:
            - {file: PAY00427, account: "0012345678", amount: 1250.00, currency: EUR, due: 2026-04-30}
            - {payee: Café Zürich AG, amount: 19.90, due: 2026-04-27}
            - {amount: -45.50, due: 2026-05-04}
            - {amount: 0.07}
      filtered:
        bank: 2                    # the header and the trailer

  sends nothing from a file with a bad amount:
    given:
      bank:
        - "HPAY0042720260427EUR                                        "
        - "D00123456780000125000+300426  Harbour Freight Lines         "
        - "D0012345678000012500O+300426  Harbour Freight Lines         "
        - "T000002000000250000+                                        "
    expect:
      error: line 3
      outputs:
        payments: []
