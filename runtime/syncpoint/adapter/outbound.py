"""The outbound queue: a table's changes as an input."""

from typing import Literal

from pydantic import Field

from syncpoint.adapter.options import Settings


class Outbound(Settings):
    key: str = Field(description="The column that identifies a row.")
    events: list[Literal["insert", "update", "delete"]] = Field(
        default=["insert", "update", "delete"], description="The changes to export."
    )
