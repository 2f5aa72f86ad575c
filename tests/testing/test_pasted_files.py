"""Map files, test files and `put` input as people paste and save them."""

import pytest

from tests.testing.rig import DOUBLING, one, passes, refusal


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("```yaml\ntests: {}\n```", "1:1: this line is a Markdown code fence"),
        ("map:\xa0map\ntests: {}", "1:5: this is a no-break space"),
        ("tests:\n\xa0\xa0t: {}", "2:1: this is a no-break space"),
        ("given:\n  items:\n    - n:\xa01\ntests: {}", "3:9: this is a no-break space"),
    ],
)
def test_what_a_paste_brings_along_is_named(space, text, said):
    assert said in refusal(space, text)
    assert said in space.problems(text)[0]


def test_no_break_space_in_a_value_is_data_and_full_width_keywords_are_read(space):
    space.map(DOUBLING.replace("from: local:in", "from: local:in\n        card_mode: ｂｕｒｓｔ"))
    assert space.load().plan.bursts
    passes(space, one("{items: [{n: a\xa0b}]}", "{rejected: {items: {bodies: [{n: a\xa0b}]}}}"))


def test_put_takes_every_kind_of_line_end_and_keeps_other_bytes(space):
    (space.folder / "in.txt").write_bytes(b"a\rb\r\nc\x85\xff\x0c\n\r\nd")
    space.cli("put", "local:in", "in.txt")
    assert [message.body for message in space.messages("local:in")] == [b"a", b"b", b"c\x85\xff\x0c", b"d"]


@pytest.mark.parametrize(
    ("text", "said"), [('\n[\n  {"n": 1}\n]', "--whole"), ('```jsonl\n{"n": 1}\n```', "code fence")]
)
def test_put_sends_nothing_of_a_document_line_by_line(space, text, said):
    assert said in space.cli("put", "local:in", stdin=text, expect=2).stderr
    assert space.messages("local:in") == []
