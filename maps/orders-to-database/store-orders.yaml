# psql "$DATABASE_URL" -f tables.sql
# syncpoint put amq:order.events events.jsonl
# syncpoint run store-orders.yaml
# syncpoint errors list amq:order.events.errors
map: store-orders
description: Keep one row for each order, as its latest event left it.

# Without this, a crash would repeat the last burst's upserts.
delivery: exactly_once

inputs:
  events:
    from: amq:order.events
    card_mode: burst
    fetch_unit: 500
    adapter_scope: burst
    listen: 0
    error_queue: amq:order.events.errors
  customers:
    from: db:customers
    lookup_by: id                  # fetches only the rows that a burst asks for

outputs:
  orders:
    to: db:orders
    upsert: [id]
    for: event in events
    let:
      customer: =customers[event.customer]
    body:
      id: =event.order
      customer: =customer.id
      country: =customer.country
      status: =event.status
      gross: =round(event.net * (1 + customer.vat), 2)
      changed: =event.at
