"""The class that an adapter's tests subclass."""

from collections.abc import Iterator
from contextlib import closing
from typing import ClassVar

import pytest

from syncpoint.adapter import Capabilities
from syncpoint.conformance.bench import Bench, Harness
from syncpoint.conformance.markers import MarkerCases
from syncpoint.conformance.messages import MessageCases
from syncpoint.conformance.reading import ReadingCases
from syncpoint.conformance.replies import ReplyCases
from syncpoint.conformance.resources import ResourceCases
from syncpoint.conformance.selection import applies
from syncpoint.conformance.services import ServiceCases
from syncpoint.conformance.writing import WritingCases


class Suite(ResourceCases, ReadingCases, WritingCases, MessageCases, MarkerCases, ServiceCases, ReplyCases):
    """A subclass states `capabilities` and has a fixture `harness` that returns a `Harness`."""

    capabilities: ClassVar[Capabilities]
    """Stated here because cases are chosen before any server starts. A case checks the statement."""

    def __init_subclass__(cls) -> None:
        cases = {name: getattr(Suite, name) for name in dir(Suite) if name.startswith("test_")}
        if replaced := sorted(cases.keys() & vars(cls).keys()):
            raise TypeError(f"{cls.__name__} replaces {replaced[0]}. Only capabilities select cases.")
        # Without capabilities it may be a parent of several test classes, and `bench` fails if it is run.
        if hasattr(cls, "capabilities"):
            for name, case in cases.items():
                setattr(cls, name, case if applies(case, cls.capabilities) else None)

    @pytest.fixture
    def bench(self, harness: Harness) -> Iterator[Bench]:
        with closing(Bench(harness, self.capabilities)) as bench:
            yield bench
