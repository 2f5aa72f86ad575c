"""An empty database for one test, with short ways to use the adapter on it."""

import secrets
import sqlite3

import psycopg
import pytest

from syncpoint.adapter import AdapterError, Message, Refused, Resource, SourceCard, TargetCard
from syncpoint.formats import FormatOptions, make_format
from syncpoint_adapters.sql import SqlAdapter, SqlOptions

JSON = make_format(FormatOptions())
ROOM = 2**30


def resource(url, folder, **options):
    return Resource("db", SqlOptions(url=url, **options), folder, folder / "state")


def source_card(name, keep=False, **settings):
    return SourceCard(name, JSON, "test", keep=keep, settings=settings)


def target_card(name, routed=False, **settings):
    return TargetCard(name, JSON, routed=routed, settings=settings)


def messages(rows):
    return [Message(None, value=row) for row in rows]


def ids(fetched):
    return [message.value["id"] for message in fetched]


class Database:
    def __init__(self, url, folder):
        self.url = url
        self.folder = folder
        self._opened = []

    def close(self):
        for opened in self._opened:
            opened.close()

    def open(self, url=None, **options):
        self._opened.append(SqlAdapter().open(resource(url or self.url, self.folder, **options)))
        return self._opened[-1]

    def queue(self, name, **options):
        session = self.open(**options)
        return session, session.source(source_card(name))

    def reader(self, name, **settings):
        return self.open().source(source_card(name, keep=True, **settings))

    def read(self, name, **settings):
        return self.reader(name, **settings).fetch(10**6, 0, ROOM)

    def write(self, name, rows, **settings):
        """Write as the engine does, and return the reasons for the refused rows by index."""
        session = self.open()
        target = session.target(target_card(name, **settings))
        reasons = {}
        session.savepoint()
        try:
            target.put(name, messages(rows))
        except Refused as refused:
            reasons = refused.reasons
            session.restore()
            target.put(name, messages(row for index, row in enumerate(rows) if index not in reasons))
        session.prepare()
        session.commit()
        session.close()
        return reasons

    def fails(self, error, action, match=None):
        with pytest.raises(error, match=match) as raised:
            action()
        assert error is not AdapterError or type(raised.value) is AdapterError
        return raised.value

    def numbered(self, name, count):
        self.execute(f"CREATE TABLE {name} (id integer PRIMARY KEY, note text)")
        self.execute(
            f"INSERT INTO {name} WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n "
            f"WHERE i < {count}) SELECT i, 'x' FROM n WHERE i <= {count}"
        )

    def column(self, sql):
        return [row[0] for row in self.rows(sql)]


class PostgresDatabase(Database):
    def __init__(self, server, folder):
        self.server = server
        self.schema = f"test_{secrets.token_hex(6)}"
        server.execute(f"CREATE SCHEMA {self.schema}")
        server.execute(f"SET search_path = {self.schema}")
        options = f"options=-csearch_path%3D{self.schema}&application_name={self.schema}"
        super().__init__(f"{server.url}{'&' if '?' in server.url else '?'}{options}", folder)
        self.execute, self.rows = server.execute, server.rows

    def close(self):
        super().close()
        self.execute(f"RESET search_path; DROP SCHEMA {self.schema} CASCADE")

    def other(self):
        """Another program's connection, in a transaction."""
        self._opened.append(psycopg.connect(self.url, application_name="other"))
        return self._opened[-1]

    def backends(self, column):
        return self.column(f"SELECT {column} FROM pg_stat_activity WHERE application_name = '{self.schema}'")


class SqliteDatabase(Database):
    def __init__(self, folder):
        super().__init__("sqlite:///shop.db", folder)
        self._admin = self.other()
        self.execute = self._admin.execute
        self.execute("PRAGMA synchronous = OFF")

    def other(self):
        connection = sqlite3.connect(self.folder / "shop.db", isolation_level=None, check_same_thread=False)
        self._opened.append(connection)
        return connection

    def rows(self, sql):
        return self.execute(sql).fetchall()
