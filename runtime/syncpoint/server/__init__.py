"""`syncpoint serve`: one supervisor process, and a worker process for each map and worker.

Workers tell the supervisor what happens through `events.py`. It alone logs, counts and answers HTTP.
"""
