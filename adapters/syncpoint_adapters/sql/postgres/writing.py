"""The statements that write rows. Each reports a row count, which falls short if the table skips a row."""

from collections.abc import Sequence

from syncpoint_adapters.sql.database import Table, insert_statement, updates_first
from syncpoint_adapters.sql.names import quote, quote_all

# A DO block takes no parameters and returns nothing, so a setting of the transaction carries both.
SINGLY = """
DO $$
DECLARE
    given record; code text; message text; detail text; hint text; failures json[] := '{}'; written bigint;
BEGIN
    FOR given IN SELECT n - 1 AS n, v ->> 0 AS statement, v -> 1 AS fields
        FROM json_array_elements(current_setting('syncpoint.rows')::json) WITH ORDINALITY AS k (v, n)
    LOOP
        BEGIN
            SET CONSTRAINTS ALL DEFERRED;
            EXECUTE given.statement USING given.fields;
            GET DIAGNOSTICS written = ROW_COUNT;
            SET CONSTRAINTS ALL IMMEDIATE;
        EXCEPTION WHEN OTHERS OR assert_failure THEN
            GET STACKED DIAGNOSTICS code = RETURNED_SQLSTATE, message = MESSAGE_TEXT,
                detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
            failures := failures || json_build_array(given.n, code, message, detail, hint);
            CONTINUE;
        END;
        -- Only the client can judge a row that was skipped.
        IF written = 0 THEN RAISE no_data_found; END IF;
    END LOOP;
    PERFORM set_config('syncpoint.rows', array_to_json(failures)::text, true);
END $$;
SET CONSTRAINTS ALL DEFERRED
"""


def write_statement(table: Table, columns: Sequence[str], values: str, upsert: Sequence[str]) -> str:
    if not updates_first(table, columns, upsert):
        return insert_statement(table, columns, values, upsert)
    match = " AND ".join(f"t.{quote(name)} = g.{quote(name)}" for name in upsert)
    exists = f"EXISTS (SELECT FROM {table.sql} AS t WHERE {match})"
    if changes := ", ".join(f"{quote(name)} = g.{quote(name)}" for name in columns if name not in upsert):
        old = f"UPDATE {table.sql} AS t SET {changes} FROM given AS g WHERE {match} RETURNING 1"
    else:
        old = f"SELECT 1 FROM given AS g WHERE {exists}"
    start = f"WITH given ({quote_all(columns)}) AS ({values}), found AS ({old})"
    if table.generates(upsert):
        return f"{start} SELECT FROM found"
    # Still an upsert, since another session may add the key meanwhile.
    new = insert_statement(table, columns, f"SELECT * FROM given AS g WHERE NOT {exists}", upsert)
    return f"{start}, added AS ({new} RETURNING 1) SELECT FROM found UNION ALL SELECT FROM added"
