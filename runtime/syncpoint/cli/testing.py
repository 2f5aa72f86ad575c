"""`test` and `crash-test`."""

import typer


def register(app: typer.Typer) -> None:
    pass
