import re
from datetime import date

import pytest

from syncpoint.rules import LIBRARY
from tests.rules.cards import evaluate


@pytest.mark.parametrize("name", LIBRARY)
def test_the_example_in_the_manual_is_true(name):
    rule, expected = re.fullmatch(r".+\. Example: `(.+)` → `(.+)`", LIBRARY[name].__doc__).groups()
    assert f"{name}(" in rule
    result = evaluate(rule)
    if isinstance(result, date):
        assert result.isoformat() == expected
    else:
        assert repr(result) == repr(evaluate(expected))
