"""Each kind of resource, filled and read as another program would, with none of the adapters' code.

`local` is the exception, since nothing else can reach it. Messages here are `{"n": 1}` and so on.
"""

import json
import sqlite3
from contextlib import closing

from tests.workspace import numbered


def bodies(numbers):
    return [b'{"n": %d}' % n for n in numbers]


def _numbers(found):
    return [json.loads(body)["n"] for body in found]


class Local:
    settings = server = None
    input_settings = {}  # noqa: RUF012

    def __init__(self, space):
        self.space = space

    def make(self, name):
        pass

    def fill(self, name, count):
        self.space.put(f"local:{name}", numbered(count))

    def read(self, name):
        return self.space.ns(f"local:{name}")


class File(Local):
    def read(self, name):
        return _numbers((self.space.folder / name).read_bytes().splitlines())


class Broker:
    input_settings = {}  # noqa: RUF012

    def __init__(self, server, /, **settings):
        self.server, self.settings = server, {"url": server.url, **settings}

    def make(self, name):
        self.server.declare(name)

    def fill(self, name, count):
        self.server.publish(name, bodies(range(1, count + 1)))

    def read(self, name):
        """This empties a queue."""
        return _numbers(self.server.drain(name))


class Rabbit(Broker):
    def fill(self, name, count):
        numbers = range(1, count + 1)
        self.server.publish(name, bodies(numbers), [f"id-{n}" for n in numbers])


class Quorum(Rabbit):
    def make(self, name):
        self.server.declare(name, quorum=True)


class Postgres(Broker):
    input_settings = {"on_success": "delete"}  # noqa: RUF012

    def make(self, name):
        # No unique key on n, which would hide a duplicate.
        self.server.execute(f'CREATE TABLE "{name}" (id serial PRIMARY KEY, n integer)')

    def fill(self, name, count):
        self.server.execute(f'INSERT INTO "{name}" (n) SELECT generate_series(1, {count})')

    def read(self, name):
        return [n for (n,) in self.server.rows(f'SELECT n FROM "{name}" ORDER BY id')]


class Sqlite:
    server = None
    settings = {"url": "sqlite:///shop.db"}  # noqa: RUF012
    input_settings = Postgres.input_settings

    def __init__(self, space):
        self._path = space.folder / "shop.db"

    def execute(self, sql, parameters=()):
        with closing(sqlite3.connect(self._path)) as database, database:
            return database.execute(sql, parameters).fetchall()

    def make(self, name):
        self.execute(f'CREATE TABLE "{name}" (id INTEGER PRIMARY KEY AUTOINCREMENT, n INTEGER)')

    def fill(self, name, count):
        numbers = json.dumps(list(range(1, count + 1)))
        self.execute(f'INSERT INTO "{name}" (n) SELECT value FROM json_each(?)', [numbers])

    def read(self, name):
        return [n for (n,) in self.execute(f'SELECT n FROM "{name}" ORDER BY id')]


def resource(kind, space, servers):
    """`servers` holds the fixtures by their names."""
    match kind:
        case "local":
            return Local(space)
        case "file":
            return File(space)
        case "sqlite":
            return Sqlite(space)
        case "rabbitmq":
            return Rabbit(servers["rabbitmq"])
        case "quorum":
            return Quorum(servers["rabbitmq"])
        case "rabbitstomp":
            return Rabbit(servers["rabbitmq"], url=servers["rabbitmq"].stomp_url, server="rabbitmq")
        case "kafka":
            return Broker(servers["kafka"], **servers["kafka"].options)
        case "activemq" | "artemis":
            return Broker(servers[kind], server=kind)
        case "postgres":
            return Postgres(servers["postgres"])
    raise ValueError(kind)
