"""What `run` shows while it works: a progress bar, and a dry run's outputs."""

import sys
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from syncpoint.adapter import Message
from syncpoint.cli.printing import message_json, print_bodies
from syncpoint.cli.terminal import say
from syncpoint.engine.control import Observer

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 1.0
_REFRESH_SECONDS = 0.25


class Watcher(Observer):
    def __init__(self, name: str, collects: bool) -> None:
        self._name, self._collects = name, collects
        self.collected: dict[str, list[dict[str, Any]]] = {}
        self._bar: Progress | None = None
        self._next = time.monotonic() + _QUIET_SECONDS if sys.stderr.isatty() else float("inf")
        self._heading = ""

    def progress(self, read: int, waiting: Callable[[], int | None]) -> None:
        if time.monotonic() < self._next:
            return
        self._bar = self._bar or self._start_bar()
        left = waiting()
        self._bar.update(self._bar.task_ids[0], completed=read, total=None if left is None else read + left)
        self._next = time.monotonic() + _REFRESH_SECONDS

    def _start_bar(self) -> "Progress":
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

        bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.completed:,} read"),
            TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        bar.add_task(self._name, total=None)
        bar.start()
        return bar

    def would_write(self, card: str, address: str, messages: Sequence[Message]) -> None:
        if self._collects:
            self.collected.setdefault(card, []).extend({"to": address} | message_json(m) for m in messages)
            return
        # A bar would draw over the messages.
        self._next = float("inf")
        self.close()
        if (heading := f"{card} would write to {address}:") != self._heading:
            say(heading, "cyan")
            self._heading = heading
        print_bodies(messages)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = None
