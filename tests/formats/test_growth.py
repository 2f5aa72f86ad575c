"""A format can write far more than a value holds. It stops at the limit, not after it."""

import tracemalloc

import pytest

from tests.formats.files import card, format_for

LIMIT = 100_000
XML = card("format: xml\nroot: r\nelement: o", is_output=True)


@pytest.mark.parametrize(
    ("name", "options", "value"),
    [
        ("csv", {}, [dict.fromkeys(map(str, range(3000)), 1), *[{"0": 1}] * 3000]),
        ("xml", XML, {"a" * 10_000: [1] * 3000}),
        ("xml", XML, [{"a" * 10_000: [1] * 3}] * 1000),
        (
            "fixed",
            card("format: fixed\nlayout: [{name: a, width: 10000}]", is_output=True),
            [{"a": "x"}] * 3000,
        ),
    ],
    ids=["sparse rows", "repeated name", "many elements", "padding"],
)
def test_a_body_is_given_up_at_the_limit(name, options, value):
    card_format = format_for(name, **options | {"message_size": LIMIT})
    tracemalloc.start()
    try:
        _, reasons = card_format.encode([value])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "`message_size`" in reasons[0]
    assert peak < 20 * LIMIT
