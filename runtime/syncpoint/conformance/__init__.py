"""The tests that every adapter passes: subclass `Suite`, and give it a `Harness`. Needs pytest."""

import pytest

# Before the imports, so that a failed assertion in a case shows its values.
pytest.register_assert_rewrite(
    *(
        f"{__name__}.{module}"
        for module in (
            "bench",
            "markers",
            "messages",
            "reading",
            "replies",
            "resources",
            "services",
            "writing",
        )
    )
)

from syncpoint.conformance.bench import Harness  # noqa: E402
from syncpoint.conformance.suite import Suite  # noqa: E402

__all__ = ["Harness", "Suite"]
