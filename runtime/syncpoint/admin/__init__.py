"""Working on one address at a time, without a map: put, peek, get, error queues and diagnosis."""
