"""The author's ways to refuse a message or a run."""

from typing import Any, NoReturn

from syncpoint.rules.errors import Verdict, cut
from syncpoint.rules.rendering import as_text

_LONGEST = 1000


def reject(why: Any) -> NoReturn:
    """Fails the current message. Example: `5 if 5 > 0 else reject("no quantity")` → `5`"""
    raise Verdict(cut(as_text(why), _LONGEST), fails_run=False)


def fail(why: Any) -> NoReturn:
    """Fails the run. Example: `get({"EUR": 1}, "EUR", fail("no rate"))` → `1`"""
    raise Verdict(cut(as_text(why), _LONGEST), fails_run=True)
