"""An application's database, a partner's web service, and maps from the one to the other."""

import json
from decimal import Decimal

from syncpoint.admin.exporting import export
from syncpoint.admin.outbound import list_entries, open_queue
from syncpoint.engine.control import Control

BODY = {"event": "=c.event", "id": "=c.key", "name": "=c.row.name"}
FILE = '=f"file:out/{changes[0].row.partner}-{run.id}.jsonl"'
API = "api:customers"


class Shop:
    def __init__(self, space, db, service):
        self.space, self.db, self.service, self.execute = space, db, service, db.execute
        self.resources = {"db": db.url, "api": service.url}
        space.project(self.resources)
        db.execute(
            "CREATE TABLE customers (id integer PRIMARY KEY, name text, partner text DEFAULT 'north', "
            "company_id integer DEFAULT 1, visits integer DEFAULT 0)"
        )

    def write_map(self, to=API, name="export", card=None, output=None, top=None, **outbound):
        changes = {"from": "db:customers", "outbound": {"key": "id"} | outbound} | (card or {})
        sent = {"to": to, "for": "c in changes", "body": BODY} | (output or {})
        settings = {"map": name, "inputs": {"changes": changes}, "outputs": {"sent": sent}} | (top or {})
        self.space.write(f"{name}.yaml", json.dumps(settings, indent=1))

    def install(self, to=API, name="export", **settings):
        self.write_map(to, name, **settings)
        with self.queue(name) as queue:
            queue.install()

    def queue(self, name="export"):
        return open_queue(self.space.load(f"{name}.yaml").plan)

    def add(self, *ids, **columns):
        names = "".join(f", {name}" for name in columns)
        values = "".join(f", {value!r}" for value in columns.values())
        rows = ", ".join(f"({id}, 'c{id}'{values})" for id in ids)
        self.execute(f"INSERT INTO customers (id, name{names}) VALUES {rows}")

    def rename(self, id, name):
        self.execute(f"UPDATE customers SET name = '{name}' WHERE id = {id}")

    def delete(self, id):
        self.execute(f"DELETE FROM customers WHERE id = {id}")

    def run(self, name="export", **overrides):
        return self.space.run(f"{name}.yaml", **overrides)

    def process(self, name="export", **overrides):
        return list(export(self.space.load(f"{name}.yaml", **overrides).plan, Control()))

    def send(self, name="export", **overrides):
        """Process, which must succeed, and return what the service took meanwhile."""
        before = len(self.taken())
        assert [report.error for report in self.process(name, **overrides) if report.error] == []
        return self.taken()[before:]

    def taken(self):
        return [_change(seen.body) for seen in self.service.requests if seen.status == 200]

    def refuse(self, *ids):
        self.service.answer = lambda seen: (422, b"no") if json.loads(seen.body)["id"] in ids else 200

    def files(self):
        """Each file's party and changes."""
        return sorted(
            (path.name.partition("-")[0], [_change(line) for line in path.read_text().splitlines()])
            for path in self.space.folder.glob("out/*.jsonl")
        )

    def entries(self, *fields, name="export", status=None):
        """These fields of each entry, in the order of sending."""
        listed = list_entries(self.space.load(f"{name}.yaml").plan, status)
        return [tuple(entry[field] for field in fields) for entry in sorted(listed, key=lambda e: e["id"])]


def _change(text):
    return tuple(json.loads(text, parse_float=Decimal).values())
