tests:
  gives each message its payment's id:
    given:
      samples:
        - {id: P-1, amount: 1.50}
        - {id: P-2, amount: 2.00}
    expect:
      outputs:
        payments:
          messages:
            - {id: P-1, body: {id: P-1, amount: 1.50}}
            - {id: P-2, body: {id: P-2, amount: 2.00}}
