import pytest

from syncpoint.problems import MapError
from syncpoint.settings.project import Project

CARD = "inputs:\n  orders: {from: 'local:in', listen: 0}\noutputs:\n  out:\n    for: order in orders\n"


def card(*lines):
    return CARD + "".join(f"    {line}\n" for line in lines)


@pytest.mark.parametrize("value", ["acme", "=1+1", "==x", "007", "null", "order.id"])
def test_variables_are_filled_in_as_text(space, monkeypatch, value):
    monkeypatch.setenv("TENANT", value)
    space.put("local:in", [b"{}"])
    space.map(
        card(
            "to: local:out",
            "let:\n      tenant: ${TENANT}",
            "headers:\n      a: ${TENANT}\n      b: =tenant\n      c: $${TENANT}",
            "properties:\n      priority: ${NO_PRIORITY:-5}",
        )
    )
    space.run()
    [message] = space.messages("local:out")
    assert dict(message.headers) == {"a": value, "b": value, "c": "${TENANT}"}
    assert message.properties["priority"] == 5


def test_variables_reach_the_parts_of_a_request(space, monkeypatch):
    monkeypatch.setenv("PART", "PUT")
    space.project({"api": "http://127.0.0.1:1"})
    space.map(card("to: api:orders", "method: ${PART}", "path: a/${PART}", "query:\n      key: ${PART}"))
    settings = space.load().plan.outputs["out"].settings
    parts = [node.data() for node in (settings.method, settings.path, settings.query)]
    assert parts == ["PUT", "a/PUT", {"key": "PUT"}]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("path: ${NO_TENANT}", "NO_TENANT is not set"),
        ("query: {key: '${NO_KEY}'}", "NO_KEY is not set"),
        ("query: {key: ${NO_KEY}}", "put a value with a variable in quotes"),
        ('path: ="${TENANT}/" + order.id', "a rule does not fill in ${TENANT}"),
    ],
)
def test_a_variable_that_cannot_be_filled_in_fails_the_check(space, line, cause):
    space.project({"api": "http://127.0.0.1:1"})
    [problem] = space.problems(card("to: api:orders", line))
    assert cause in problem


@pytest.mark.parametrize(
    "line",
    [
        'headers: "X-Key: hunter2"',
        "headers: {X-Key:hunter2}",
        "headers: {X-Key hunter2}",
        'headers: ["X-Key: hunter2"]',
        "tls: {password:hunter2}",
        "? token=hunter2",
    ],
)
def test_a_mistyped_secret_is_not_shown(space, line):
    space.write("syncpoint.yaml", f"resources:\n  api:\n    url: http://127.0.0.1:1\n    {line}\n")
    with pytest.raises(MapError) as raised:
        Project.find().check_resources()
    assert "syncpoint.yaml:4:" in str(raised.value)
    assert "hunter2" not in str(raised.value)


def hundred(anchor):
    return f"[{', '.join([f'*{anchor}'] * 100)}]"


ALIASES = {
    "text": (f"a: &a {'x' * 500_000}\nb: &b {hundred('a')}\nc: {hundred('b')}", "characters"),
    "keys": (f"a: &a {{{'x' * 1000}: 1}}\nb: &b {hundred('a')}\nc: {hundred('b')}", "characters"),
    "chain": ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000)), "deeper"),
    "merges": (
        f"a: &a {{{', '.join(f'k{n}: 1' for n in range(1000))}}}\nb:\n" + "- <<: *a\n" * 50_000,
        "100,000 values",
    ),
}


@pytest.mark.parametrize("kind", ALIASES)
def test_aliases_count_towards_the_limits_of_a_file(space, kind):
    text, cause = ALIASES[kind]
    [problem] = space.problems(text)
    assert cause in problem
