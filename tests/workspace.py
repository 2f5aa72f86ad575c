"""A scratch project, driven as a user would: through map files, the API and the command line."""

import json
import os
import subprocess
import sys
import textwrap
import uuid
from decimal import Decimal

import pytest

import syncpoint
from syncpoint.adapter import Message
from syncpoint.admin.access import endpoint_for, reading, writing
from syncpoint.settings.project import Project


def numbered(count, start=1):
    return [{"n": n} for n in range(start, start + count)]


def counts(report, card):
    """(read, committed, filtered, rejected, rolled back), which must add up."""
    tally = report.to_dict()["inputs"][card]
    read, *fates = tally.values()
    assert read == sum(fates), tally
    return read, *fates


def warnings(report):
    return [warning.code for warning in report.warnings]


class Workspace:
    def __init__(self, folder):
        self.folder = folder
        self.processes = []
        self.project()

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def project(self, resources=None, **settings):
        """`local` and the separate queue space `other` are always there."""
        resources = {"other": "local://other"} | (resources or {})
        self.write("syncpoint.yaml", json.dumps({"resources": resources, **settings}, indent=1))

    def map(self, text, name="map.yaml"):
        return self.write(name, text)

    def load(self, name="map.yaml", **overrides):
        """An override's name has `__` for each dot."""
        changes = {route.replace("__", "."): value for route, value in overrides.items()}
        return syncpoint.load_map(self.folder / name, overrides=changes)

    def run(self, name="map.yaml", **overrides):
        return self.load(name, **overrides).run()

    def problems(self, text):
        self.map(text)
        with pytest.raises(syncpoint.MapError) as raised:
            self.load()
        return [str(problem) for problem in raised.value.problems]

    def put(self, address, bodies, **parts):
        """Each is a Message, bytes, or a value to send as JSON. All but a Message get an id."""
        messages = [
            body
            if isinstance(body, Message)
            else Message(
                body if isinstance(body, bytes) else json.dumps(body).encode(), id=uuid.uuid4().hex, **parts
            )
            for body in bodies
        ]
        with writing(endpoint_for(address, Project.find(self.folder))) as writer:
            writer.write(messages)

    def messages(self, address):
        project = Project.find(self.folder)
        with reading(endpoint_for(address, project), project, keep=True, quantity=None) as reader:
            return reader.take(None)

    def values(self, address):
        return [json.loads(message.body, parse_float=Decimal) for message in self.messages(address)]

    def ns(self, address):
        return [value["n"] for value in self.values(address)]

    def start(self, *arguments, env=None, **popen):
        """The command line in the background. It is killed when the test ends."""
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
        }
        process = subprocess.Popen(
            [sys.executable, "-m", "syncpoint", *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | (env or {}),
            **options | popen,
        )
        self.processes.append(process)
        return process

    def cli(self, *arguments, stdin="", env=None, expect=0):
        process = self.start(*arguments, env=env, stdin=subprocess.PIPE)
        stdout, stderr = process.communicate(stdin, timeout=240)
        assert "Traceback" not in stderr, stderr
        assert expect is None or process.returncode == expect, stdout + stderr
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def close(self):
        for process in self.processes:
            with process:
                process.kill()
