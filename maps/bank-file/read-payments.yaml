# syncpoint run read-payments.yaml
# syncpoint peek local:payments
map: read-payments
description: Turn each payment in a bank's fixed-width file into a message.

inputs:
  bank:
    from: file:payments.dat
    format: fixed
    record_length: 60
    record_types:
      header:
        layout:
          - {literal: H}
          - {name: file_id, width: 8}
          - {name: created, type: date, pattern: YYYYMMDD}
          - {name: currency, width: 3}
      payment:
        under: header              # so a payment can read row.header
        layout:
          - {literal: D}
          - {name: account, width: 10}
          - {name: amount, width: 11, implied_decimals: 2, sign: trailing}
          - {name: due, type: date, pattern: DDMMYY, optional: true}
          - {filler: 2}
          - {name: payee, width: 30}
      trailer:
        ends: header
        layout:
          - {literal: T}
          - {name: count, width: 6, type: integer}
          - {name: total, width: 13, implied_decimals: 2, sign: trailing}
    verify:                        # if one fails, nothing of the file is sent
      - bank[-1].record_type == "trailer"
      - bank[-1].count == len(bank) - 2
      - bank[-1].total == sum(row.amount for row in bank[1:-1])

outputs:
  payments:
    to: local:payments
    for: row in bank
    where: row.record_type == "payment"
    key: =row.account
    body:
      file: =row.header.file_id
      account: =row.account
      payee: =row.payee
      amount: =row.amount
      currency: =row.header.currency
      due: =coalesce(row.due, row.header.created)
