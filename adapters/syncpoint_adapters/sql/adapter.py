"""What the engine can ask of a database before it connects."""

from functools import partial

from syncpoint.adapter import Adapter, AdapterError, Capabilities, Resource, Session, SourceCard, TargetCard
from syncpoint_adapters.sql.names import check_routed_start, split_name
from syncpoint_adapters.sql.options import SqlOptions
from syncpoint_adapters.sql.session import SqlSession


class SqlAdapter(Adapter[SqlOptions]):
    options = SqlOptions

    def capabilities(self, resource: Resource[SqlOptions]) -> Capabilities:
        return Capabilities(
            kind="table",
            # SQLite too: a marker table is an object in the user's database.
            remote=True,
            atomic=True,
            transactional=True,
            savepoints=True,
            single_writer=resource.options.is_sqlite,
            partial_commit=True,
            identity="all",
            reuses_identities=resource.options.is_sqlite,
            markers="shared",
            card_settings=frozenset({"query", "lookup_by", "upsert"}),
        )

    def review(self, resource: Resource[SqlOptions], card: SourceCard | TargetCard) -> str | None:
        if isinstance(card, TargetCard):
            key = card.settings.get("upsert")
            if key is not None and (isinstance(key, str) or not key or len(set(key)) < len(key)):
                return "upsert must list the columns of a unique key, each once, as in upsert: [id]."
        else:
            for setting in ("query", "lookup_by"):
                if setting in card.settings and not card.keep:
                    return f"a card with {setting} cannot consume its rows. Remove on_success: delete."
            if "query" in card.settings:
                query = card.settings["query"]
                return None if query.strip() and "\0" not in query else "query must be one SELECT statement."
        check = check_routed_start if isinstance(card, TargetCard) and card.routed else split_name
        try:
            check(resource.options.prefix + card.name)
        except AdapterError as error:
            return str(error)
        return None

    def open(self, resource: Resource[SqlOptions]) -> Session:
        options = resource.options
        if options.is_sqlite:
            from syncpoint_adapters.sql.sqlite.database import Sqlite

            return SqlSession(partial(Sqlite, resource), options.prefix)
        from syncpoint_adapters.sql.postgres.database import Postgres

        return SqlSession(partial(Postgres, resource), options.prefix)
