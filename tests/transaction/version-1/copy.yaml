inputs:
  items:
    from: local:items
    listen: 0
    error_queue: other:items.errors
outputs:
  copies:
    to: other:copies
    for: item in items
    where: item.n != 2 or reject("it is two")
  lines:
    to: file:lines.jsonl
    for: item in items
    on_success: append
