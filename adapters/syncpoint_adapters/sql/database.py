"""What a dialect provides. Everything outside `postgres` and `sqlite` is written against this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct

from syncpoint.adapter import AdapterError
from syncpoint_adapters.sql.bulk import Columns
from syncpoint_adapters.sql.names import quote, quote_all
from syncpoint_adapters.sql.placeholders import Sql

if TYPE_CHECKING:
    from syncpoint_adapters.sql.outbound.dialect import Dialect
    from syncpoint_adapters.sql.outbound.subscription import Subscription

Row = dict[str, Any]


class BadData(AdapterError):
    """The database refused a statement because of its data. If the data is a message's, it is rejected."""


class MissingParent(BadData):
    """A foreign key failed. A later row may satisfy it."""


@dataclass(frozen=True)
class Column:
    name: str
    declared: str
    fit: Callable[[Any], Any]
    """Converts a value other than None to its bound form, or raises Unfit."""
    key_types: tuple[type, ...]
    """The types of the lookup keys that can match."""
    defaulted: bool = False
    """Leaving it out of an insert may differ from giving null."""
    generated: bool = False
    identity: bool = False
    """It is generated from a sequence, so an insert can insist on a value."""


@dataclass(frozen=True)
class Table:
    """A table, a view or a query."""

    label: str
    """Its name in errors."""
    sql: str
    """Its SQL after FROM."""
    columns: Mapping[str, Column]
    key: Sequence[str] = ()
    query: str | None = None
    refuses_repeats: bool = False
    """A constraint may refuse a row that is written twice. True for a view, whose constraints are hidden."""
    unique_keys: Sequence[Sequence[str]] = ()
    """Those that `Database.matching` must be told of to use their indexes."""
    referrers: Sequence[str] = ()
    """The `sql` of the tables whose foreign keys can keep a row from being deleted."""
    redirects: bool = False
    """An insert may store its row in another table, and then report zero rows."""
    parameters: Sequence[Any] = ()
    """The values for the marks in `query`."""

    def generates(self, names: Sequence[str]) -> bool:
        return any(self.columns[name].generated for name in names)

    @property
    def order(self) -> str:
        """The ORDER BY clause for this table under the alias t."""
        return "ORDER BY " + ", ".join(f"t.{quote(name)}" for name in self.key) if self.key else ""

    @property
    def selection(self) -> str:
        return ", ".join(f"t.{quote(name)}" for name in self.columns)

    @property
    def everything(self) -> str:
        return self.query or f"SELECT {self.selection} FROM {self.sql} AS t {self.order}"


class Batch(NamedTuple):
    """Rows for one statement. A column that a row lacks is null."""

    columns: Sequence[str]
    rows: Sequence[Row]

    def by_column(self) -> list[Sequence[Any]]:
        if isinstance(self.rows, Columns):
            return [self.rows.values[name] for name in self.columns]
        return [[row.get(name) for row in self.rows] for name in self.columns]


class Claim(Struct, gc=False):
    """A row that was taken from a queue table."""

    key: tuple[Any, ...]
    place: Any
    """Finds this version of the row again."""
    stamp: object
    """Its text tells this row from others with its key, by what the database knows beyond the content."""
    row: Row


class Claims(ABC):
    """Takes rows from one table. Rows stay claimed until the transaction ends."""

    pins_table = False
    """After `pin`, nobody can alter the table until the transaction ends."""

    def pin(self) -> None:
        return

    def fit(self, table: Table, places: Sequence[Any]) -> bool:
        """Whether these rows were claimed with all that they hold in the table as it is now."""
        return False

    @abstractmethod
    def obstacle(self, places: Sequence[Any], exempt: Container[str]) -> str | None:
        """Why a foreign key forbids deleting these claimed rows.

        References from `exempt` tables are ignored.
        """

    @abstractmethod
    def after(self, key: tuple[Any, ...] | None, count: int) -> list[Claim]:
        """Claim the next rows in key order, and skip those that other sessions have claimed."""

    @abstractmethod
    def up_to(self, key: tuple[Any, ...], held: int) -> list[tuple[tuple[Any, ...], Any]]:
        """The key and place of every row up to this key, in order. Claims nothing.

        It may return none if it can tell that there are only the `held` rows that it has claimed.
        """

    @abstractmethod
    def at(self, places: Sequence[Any]) -> list[Claim]:
        """Claim those of these rows that are still there and free."""

    @abstractmethod
    def delete(self, places: Sequence[Any]) -> int:
        """Delete those of these claimed rows that have not changed, and count them."""

    @abstractmethod
    def activity(self) -> object:
        """A cheap value that stays the same while no other session can have added or freed a row."""

    def regain(self, places: Sequence[Any]) -> bool:
        """Whether these rows, claimed after a savepoint, are still claimed after a rollback to it."""
        return True

    def release(self) -> None:
        """The transaction has ended."""
        return


class Database(ABC):
    """One connection, with a deadline on every call. It raises only the adapter API's errors."""

    group_sizes: Sequence[int] = (100,)
    """Falling. Rows that are refused together are tried in groups of each size, and then singly."""

    parameter: str
    """The prefix of a bound parameter's number."""
    reuses_keys = False
    """A generated key that was rolled back may go to another row."""

    def mark(self, number: int) -> str:
        """For a statement whose parameters come in order."""
        return f"{self.parameter}{number}"

    @abstractmethod
    def bindable(self, value: Any) -> Any:
        """A rule's value as it is bound where no column is known. Raises Unfit."""

    @abstractmethod
    def all_or_nothing(self) -> AbstractContextManager[None]:
        """A context for some writes. After BadData, the transaction is as it was before them."""

    @abstractmethod
    def delete(self, table: Table, keys: Batch) -> None:
        """Delete every row that has one of these fitted keys."""

    @abstractmethod
    def write_returning(
        self, table: Table, row: Row, if_new: Row, upsert: Sequence[str], returning: Sequence[str]
    ) -> Row:
        """Write one fitted row. If that adds a row, it also gets the values of `if_new`."""

    @abstractmethod
    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def close(self) -> None: ...

    @property
    @abstractmethod
    def intact(self) -> bool:
        """A transaction is open and can commit."""

    @abstractmethod
    def begin(self) -> None: ...

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def rollback(self) -> None:
        """End the transaction, if one is open."""

    def return_to(self, savepoint: str) -> None:
        """Roll back to a savepoint, keeping the locks of `lock`."""
        self.execute(f"ROLLBACK TO {savepoint}")

    @abstractmethod
    def table(self, name: str) -> Table | None:
        """The user's table or view of this name. The database's own do not count."""

    @abstractmethod
    def stamp(self, name: str) -> object:
        """A cheap value that changes whenever the columns of this table do."""

    @abstractmethod
    def query(self, label: str, sql: Sql) -> Table:
        """Check a query and describe its result."""

    @abstractmethod
    def try_statement(self, text: str, parameters: int) -> None:
        """Have the database compile a statement, and not run it."""

    @abstractmethod
    def stream(self, table: Table) -> Callable[[int], list[Row]]:
        """Start to read one snapshot, on a read-only connection. The result gives the next rows by count."""

    @abstractmethod
    def end_stream(self) -> None: ...

    @abstractmethod
    def find(
        self, table: Table, columns: Sequence[str], keys: Sequence[Sequence[Any]]
    ) -> list[tuple[int, Row]]:
        """The rows that have these fitted keys, each with the index of its key."""

    @abstractmethod
    def claims(self, table: Table, begin: Callable[[], None]) -> Claims:
        """`begin` opens the session's transaction, for a dialect whose claims need one."""

    @abstractmethod
    def required_columns(self, table: Table) -> list[str]:
        """Those that no insert can leave out."""

    @abstractmethod
    def check_writable(self, table: Table, upsert: Sequence[str]) -> None: ...

    @abstractmethod
    def write(self, table: Table, batches: Sequence[Batch], upsert: Sequence[str]) -> None:
        """Write all, and check deferred constraints. After BadData, the transaction is as it was before."""

    def write_singly(self, table: Table, rows: Sequence[Row], upsert: Sequence[str]) -> dict[int, BadData]:
        """Write each row separately. Return, by index, why the database refused any of them."""
        failures = {}
        for index, row in enumerate(rows):
            try:
                self.write(table, [Batch(list(row), [row])], upsert)
            except BadData as error:
                failures[index] = error.with_traceback(None)
        return failures

    def account_for(self, table: Table, batch: Batch, upsert: Sequence[str]) -> None:
        """Check the rows after the database reported fewer rows than it was given.

        That is harmless only if the table has all the rows. This happens when a trigger moves rows to a child
        table, or skips an update that changes nothing.
        """
        filled = (k for k in table.unique_keys if all(r.get(n) is not None for r in batch.rows for n in k))
        key = upsert or next(filled, ())
        whole = Batch(batch.columns, [{name: row.get(name) for name in batch.columns} for row in batch.rows])
        may_have = upsert or (table.redirects and batch.columns)
        if may_have and len(self.matching(table, whole, key)) == len(batch.rows):
            return
        if table.generates(upsert):
            raise BadData(
                f"{table.label} changed no row with this ({', '.join(upsert)}). "
                "It generates that key, so an upsert cannot add one."
            )
        raise BadData(
            f"{table.label} skipped the row without an error, "
            "as a trigger, a rule, a policy or ON CONFLICT IGNORE can."
        )

    @abstractmethod
    def matching(self, table: Table, batch: Batch, key: Sequence[str]) -> list[int]:
        """The indexes of the fitted rows that the table has, with exactly these values in these columns.

        No row has a null in `key`. After BadData, the transaction is as it was before.
        """

    @abstractmethod
    def readable_marker_table(self, log: str) -> str | None:
        """The table of this log, if it exists and this user may read it."""

    @abstractmethod
    def create_marker_table(self, log: str) -> str:
        """The table of this log.

        A missing table is created, even if the open transaction later rolls back.
        """

    @abstractmethod
    def lock(self, name: str) -> None:
        """Keep others from locking this name until the open transaction ends."""

    @abstractmethod
    def outbound(self, subscription: "Subscription") -> "Dialect":
        """Give the connection over to the outbound queue."""


def insert_statement(table: Table, columns: Sequence[str], values: str, upsert: Sequence[str]) -> str:
    if not columns:
        return f"INSERT INTO {table.sql} DEFAULT VALUES"
    statement = f"INSERT INTO {table.sql} ({quote_all(columns)}) {values}"
    if not upsert:
        return statement
    changes = ", ".join(f"{quote(name)} = excluded.{quote(name)}" for name in columns if name not in upsert)
    action = f"UPDATE SET {changes}" if changes else "NOTHING"
    return f"{statement} ON CONFLICT ({quote_all(upsert)}) DO {action}"


def updates_first(table: Table, columns: Sequence[str], upsert: Sequence[str]) -> bool:
    """ON CONFLICT checks the given values as a whole new row, so a partial row may fail that check."""
    return bool(upsert) and (
        len(columns) == len(upsert)
        or table.generates(upsert)
        or any(not column.generated and name not in columns for name, column in table.columns.items())
    )


def bad_upsert_key(table: Table, upsert: Sequence[str]) -> AdapterError:
    return AdapterError(
        f"{table.label} has no unique key on ({', '.join(upsert)}). "
        "In upsert, list exactly the columns of its primary key or of a unique index."
    )


def check_distinct(label: str, names: Sequence[str]) -> None:
    if repeated := [name for name in names if names.count(name) > 1]:
        raise AdapterError(f'{label} has two columns named "{repeated[0]}". Rename one with AS.')
