"""What the core's design rests on."""

import re
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import syncpoint
from syncpoint.adapter import Message
from syncpoint.formats import Verbatim
from syncpoint.transaction.codec import pack, unpack
from syncpoint.transaction.states import COMMIT, SESSION, Commit, Event, Session

SOURCE = Path(syncpoint.__file__).parent


def files_with(pattern, but=()):
    found = (
        path.relative_to(SOURCE) for path in SOURCE.rglob("*.py") if re.search(pattern, path.read_text())
    )
    return {str(path) for path in found if not str(path).startswith(but)}


def test_only_the_participant_commits_a_session():
    # The other two test adapters, and are adapters.
    assert files_with(r"session\.commit\(", but=("conformance", "testing/stand_ins")) == {
        "transaction/participant.py"
    }


def test_only_outcomes_writes_a_fate():
    writes = r"\.(fates|rejected|written_to)\[[^]]*\] *(, *[\w.]+ *)?= |\.(decided|written_to)\.(update|add|setdefault)"
    assert files_with(writes) == {"engine/outcomes.py"}


def test_stale_session_cannot_commit_and_what_has_shown_cannot_be_withdrawn():
    assert {state for state, event in SESSION if event is Event.COMMITTED} == {Session.CLEAN, Session.WRITING}
    assert {after for (state, _), after in COMMIT.items() if state is Commit.STANDING} == {
        Commit.STANDING,
        Commit.DONE,
        Commit.UNFINISHED,
    }


def test_every_field_of_a_message_is_stored():
    full = Message(
        b"body",
        position={"offset": 7},
        value=[Verbatim("as it is"), Decimal("1.10")],
        id="id",
        key=b"\xff",
        headers={"at": datetime(2026, 1, 2, tzinfo=UTC)},
        properties={"priority": 1},
        redelivered=True,
        unreadable="why",
        request={"method": "DELETE", "path": "1", "query": {"a": [1]}},
    )
    plain = Message(None)
    assert [name for name in Message.__struct_fields__ if getattr(full, name) == getattr(plain, name)] == [
        "receipt"
    ]
    for messages in ([], [full], [full, full], [plain, full, plain]):
        assert repr(unpack(pack(messages))) == repr(messages)
    assert type(unpack(pack([full]))[0].value[0]) is Verbatim
