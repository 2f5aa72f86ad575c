"""Turns settings into a plan: compiled rules, transactions, commit order and guarantees. It does no I/O."""
