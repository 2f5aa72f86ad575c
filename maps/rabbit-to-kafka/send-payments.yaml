map: send-payments
description: Stand in for the payment service, which gives each message an id.

inputs:
  samples:
    from: file:payments.jsonl

outputs:
  payments:
    to: rabbit:payments
    for: payment in samples
    properties:
      message_id: =payment.id
