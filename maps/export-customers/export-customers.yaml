# sqlite3 shop.db < tables.sql
# syncpoint outbound install export-customers
# sqlite3 shop.db < changes.sql
# syncpoint outbound process
# syncpoint outbound list
map: export-customers
description: Send each trading partner a file of its customers that changed.
schedule: 5m

inputs:
  changes:
    from: db:customers
    retries: 3
    outbound:
      key: id
      events: [insert, update, delete]
      company: company_id
      bundle_by: partner           # one run, and so one file, for each partner

outputs:
  export:
    to: =f"file:out/{changes[0].row.partner}-{run.id}.jsonl"
    for: c in changes
    body:
      event: =c.event
      id: =c.key
      name: =c.row.name
