"""Opening file cards as the engine does."""

from contextlib import closing, contextmanager

from syncpoint.adapter import Message, Resource, SourceCard, TargetCard
from syncpoint.formats import FormatOptions, format_of, make_format, to_json
from syncpoint_adapters.file import FileAdapter, FileOptions


def resource(folder, **options):
    return Resource("file", FileOptions(**{"url": "file://", **options}), folder, folder / "state")


def rows(*numbers):
    return [row(n=n) for n in numbers]


def row(**value):
    return Message(to_json(value), value=value)


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def _format(name, options):
    return make_format(FormatOptions(**{"name": format_of(name) or "jsonl", **(options or {})}))


@contextmanager
def reading(folder, name, options=None, **card):
    with closing(FileAdapter().open(resource(folder))) as session:
        yield session, session.source(SourceCard(name, _format(name, options), "map", **card))


@contextmanager
def writing(folder, name, on_success="create", options=None, deadline=30, **card):
    with closing(FileAdapter().open(resource(folder, deadline=deadline))) as session:
        yield session, session.target(TargetCard(name, _format(name, options), on_success=on_success, **card))


def commit(session):
    session.prepare()
    session.commit()


def send(folder, name, messages, on_success="create", **card):
    with writing(folder, name, on_success, **card) as (session, target):
        target.put(name, messages)
        commit(session)
        return session.take_warnings()
