"""Real kills at a named step, and what a web service has taken."""

import json

from tests.acceptance.workers import Worker


def kill_at(space, step, times=1, name="map.yaml", **overrides):
    changes = {route.replace("__", "."): value for route, value in overrides.items()}
    Worker(space.folder / name, changes).run_to(step, times).kill()


def steps_of(space, name="map.yaml"):
    """Of one whole run, which is carried out."""
    worker = Worker(space.folder / name, {})
    steps = list(worker.steps())
    assert worker.report.error is None
    return steps


def edit(space, old, new, name="map.yaml"):
    path = space.folder / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def lose_state(space):
    for path in (space.folder / ".syncpoint").glob("state.db*"):
        path.unlink()


def taken(web):
    return [json.loads(seen.body)["n"] for seen in web.requests if seen.status == 200]


def throttle(web, quota):
    """Take so many more requests, and then answer 429."""
    most = len(taken(web)) + quota
    web.answer = lambda seen: 200 if len(taken(web)) < most else (429, b"", {"Retry-After": "60"})


def refuse(web, *numbers):
    web.answer = lambda seen: 422 if json.loads(seen.body)["n"] in numbers else 200


def csv_of(count):
    return "n\n" + "".join(f"{n}\n" for n in range(1, count + 1))
