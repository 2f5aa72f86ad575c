"""Runs a plan. `run.py` is the burst loop, `settling.py` the commit order, `session.py` one commit."""
