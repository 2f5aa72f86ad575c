tests:
  sends the payments of a spreadsheet's export, and sets aside one of zero:
    set:
      inputs.rows.fetch_unit: 3
    given:
      rows: payments-0427.csv
    expect:
      outputs:
        payments:
          partial: true
          bodies:
            - {reference: P-1001, account: "0012345678", amount: 1250.00, due: 2026-04-30}
            - {reference: P-1002, payee: Café Zürich; Bahnhof, amount: 19.90, due: 2026-05-04}
            - {reference: P-1004}
            - {reference: P-1005}
      filtered:
        rows: 1                    # the total
      rejected:
        rows: [the amount must be above zero]

  sends nothing from a file whose total is wrong:
    given:
      rows:
        files:
          short.csv: |
            reference,account,payee,amount,due
            P-1,0012345678,Northern Paper,10.00,2026-05-05
            TOTAL,,,25.00,
    expect:
      error: "25.00"
      outputs:
        payments: []
      rejected:
        rows:
          bodies: [short.csv]
