sql:
  db: tables.sql

tests:
  sends each partner the latest state of its own customers:
    given:
      changes:
        changes: changes.sql
    expect:
      outputs:
        file:out/north-*.jsonl:
          - {event: update, id: 1, name: Harbour Marine Supplies Ltd}
        file:out/south-*.jsonl:
          - {event: insert, id: 4, name: Station Road Garage}
        file:out/west-*.jsonl:
          - {event: delete, id: 3, name: Orchard Tools}

  sends nothing when nothing has changed:
    expect:
      outputs:
        export: []
      warnings: [no-messages]
