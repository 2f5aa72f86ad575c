# syncpoint run send-payments.yaml publish-payments.yaml
# syncpoint peek kafka:payments.settled
map: publish-payments
description: Publish each settled payment to Kafka once, even if this process or a broker is killed.

# Lets Syncpoint keep commit markers in Kafka. A payment with no message id is rejected.
delivery: exactly_once

inputs:
  payments:
    from: rabbit:payments
    card_mode: burst
    fetch_unit: 1000
    adapter_scope: burst
    listen: 0
    # On Kafka, so that a rejection is exactly once too.
    error_queue: kafka:payments.errors
    schema:
      type: object
      required: [id, account, status, amount, currency]
      properties:
        amount:
          type: number
          exclusiveMinimum: 0
        currency:
          enum: [EUR, GBP, USD]

outputs:
  settled:
    to: kafka:payments.settled
    for: payment in payments
    where: payment.status == "settled"
    key: =payment.account          # an account's payments stay in order
    body:
      id: =payment.id
      account: =payment.account
      minor_units: =int(round(payment.amount * 100))
      currency: =payment.currency
      at: =payment.at
