"""A failed `all` in `verify` names the batch."""

import pytest

TOTAL = 'len([row for row in bank if row.record_type == "entry" and row.batch.id == t.batch.id])'


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (f'all(t.count == {TOTAL} for t in bank if t.record_type == "total")', ['"id":"b2"', "line 6 of"]),
        ('all(t.count == 1 for t in bank[1:] if t.record_type == "total")', ['"id":"b2"', "line 6 of"]),
        ('all([t.count == 1 for t in bank if t.record_type == "total"])', ['"id":"b2"']),
        (
            'all(rows[-1].count == len(rows) - 1 for id, rows in group_by([r for r in bank if "batch" in r], '
            "lambda r: r.batch.id))",
            ['false for ["b2",'],
        ),
    ],
)
def test_the_first_item_that_fails_is_shown(space, rule, words):
    space.write("in.fwf", "Bb1\nE\nT1\nBb2\nE\nT2\nBb3\nE\nT3\n")
    space.map(f"""
        inputs:
          bank:
            from: file:in.fwf
            record_types:
              batch: {{layout: [{{literal: B}}, {{name: id, width: 2}}]}}
              entry: {{under: batch, layout: [{{literal: E}}]}}
              total: {{ends: batch, layout: [{{literal: T}}, {{name: count, width: 1, type: integer}}]}}
            verify: '{rule}'
        outputs:
          out: {{to: local:out}}
    """)
    error = space.run().error
    assert all(word in error for word in words), error
