"""An output that runs the author's statement once for each message."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from syncpoint.adapter import AdapterError, Message, Refused, Target, Unavailable
from syncpoint_adapters.sql.database import Database
from syncpoint_adapters.sql.exact import Unfit
from syncpoint_adapters.sql.placeholders import Sql
from syncpoint_adapters.sql.writes import sift


class StatementTarget(Target):
    takes_values = True
    refuses_repeats = True
    """Nothing is known of what it does."""

    def __init__(
        self, database: Database, sql: Sql, writing: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._database, self._names, self._writing = database, sql.names, writing
        self._text = sql.marked(database.mark)

    def put(self, name: str, messages: Sequence[Message]) -> None:
        bound, reasons = {}, {}
        for index, message in enumerate(messages):
            try:
                bound[index] = self._values(message.value)
            except Unfit as why:
                reasons[index] = str(why)

        def run(indexes: Sequence[int]) -> None:
            for index in indexes:
                self._database.execute(self._text, bound[index])

        with self._writing():
            if reasons := reasons | sift(self._database, list(bound), run):
                raise Refused(dict(sorted(reasons.items())))

    def column_faults(self, row: Mapping[str, Any], is_whole: bool) -> list[str]:
        faults = [_lacking(name) for name in dict.fromkeys(self._names) if is_whole and name not in row]
        try:
            self._database.try_statement(self._text, len(self._names))
        except AdapterError as error:
            if isinstance(error, Unavailable) and error.cause != "missing":
                raise
            faults.append(f"the statement cannot be run. {error}")
        return faults

    def _values(self, body: Any) -> list[Any]:
        values = []
        for name in self._names:
            if not isinstance(body, dict) or name not in body:
                raise Unfit(_lacking(name))
            try:
                values.append(self._database.bindable(body[name]))
            except Unfit as why:
                raise Unfit(f":{name} cannot take its value: {why}.") from None
        return values


def _lacking(name: str) -> str:
    return f'the statement needs :{name}, and the body has no field "{name}".'
