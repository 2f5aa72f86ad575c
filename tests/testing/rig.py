"""Running test files in this process, as `syncpoint test` does."""

import pytest

import syncpoint
from syncpoint.testing.cases import read_cases
from syncpoint.testing.testing import run_case

DOUBLING = """
    inputs:
      items:
        from: local:in
        error_queue: local:errors
    outputs:
      out:
        to: local:out
        for: item in items
        where: item.n != 0
        key: =str(item.n)
        body:
          n: =item.n
          twice: =item.n * 2
"""


def verdicts(space, text):
    return [run_case(case) for case in read_cases(space.write("map.test.yaml", text), None, {})]


def passes(space, text):
    found = verdicts(space, text)
    assert found
    said = "\n".join(str(problem) for verdict in found for problem in verdict.problems)
    assert {verdict.status for verdict in found} == {"passed"}, said


def complaint(space, text, status="failed"):
    [verdict] = verdicts(space, text)
    assert verdict.status == status, list(map(str, verdict.problems))
    return "\n".join(map(str, verdict.problems))


def refusal(space, text):
    with pytest.raises(syncpoint.MapError) as raised:
        verdicts(space, text)
    return str(raised.value)


def one(given, expect, more=""):
    return f"tests:\n  t:\n    given: {given}\n    expect: {expect}\n    {more}\n"


def contents(folder):
    return {str(path): path.is_file() and path.read_bytes() for path in folder.rglob("*")}
