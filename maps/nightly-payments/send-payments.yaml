# syncpoint submit deferred:payments payments-0427.csv payments-0428.csv
# syncpoint run send-payments.yaml      (one file a run; `serve` takes them as they come)
# syncpoint deferred list
# syncpoint peek local:payments
# syncpoint errors list local:payments.errors
map: send-payments
description: Check each submitted payment file against its total, then send its payments exactly once.
delivery: exactly_once

inputs:
  rows:
    from: deferred:payments
    card_mode: burst
    fetch_unit: 1000
    adapter_scope: burst           # after a crash, go on at the first row that was not committed
    error_queue: local:payments.errors
    date_order: dmy
    fields:
      reference: text
      account: text
      payee: text
      amount: decimal
      due: date
    verify:                        # if one fails, nothing of the file is sent
      - rows[-1].reference == "TOTAL"
      - rows[-1].amount == sum(row.amount for row in rows[:-1])

outputs:
  payments:
    to: local:payments
    for: row in rows
    where: row.reference != "TOTAL"
    key: =row.account
    body:
      reference: =row.reference
      account: =row.account
      payee: =row.payee
      amount: =row.amount if row.amount > 0 else reject("the amount must be above zero")
      due: =row.due
