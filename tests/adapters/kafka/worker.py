"""A worker in a process of its own, which copies one topic to another until it is killed."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

from syncpoint.adapter import Message, SourceCard, TargetCard
from syncpoint_adapters.kafka import KafkaAdapter
from tests.adapters.kafka.rig import JSON, ROOM, resource


@contextlib.contextmanager
def worker(rig, origin, destination, *, folder=None, commits=0, **options):
    """After `commits` commits it prepares one more, prints "prepared", and waits for a line of input."""
    options = {**rig.server.options, **options}
    orders = [rig.server.url, str(folder or rig.folder), options, rig.group, origin, destination, commits]
    command = [sys.executable, "-m", __name__, json.dumps(orders)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=Path(__file__).parents[3], **pipes) as child:
        try:
            yield child
        finally:
            child.kill()


def work(url, folder, options, group, origin, destination, commits):
    session = KafkaAdapter().open(resource(url, Path(folder), **options))
    source = session.source(SourceCard(origin, JSON, group))
    target = session.target(TargetCard(destination, JSON))
    for _ in range(commits + 1):
        session.commit()
        while not (held := source.fetch(50, 1, ROOM)):
            pass
        target.put(destination, [Message(message.body) for message in held])
        session.prepare()
    print("prepared", flush=True)
    sys.stdin.readline()


if __name__ == "__main__":
    work(*json.loads(sys.argv[1]))
