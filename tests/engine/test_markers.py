"""The stored form of commit markers. The kill tests show what they do."""

import pytest
from syncpoint.engine.markers import Ledger

from syncpoint.adapter import AdapterError, MarkerLog

OF_MESSAGES = bytes.fromhex(
    "9601a86c6f63616c3a696ecb41d954fc40000000c41030313233343536373839616263646566c0c0"
)
OF_RECORDS = bytes.fromhex(
    "9601ad66696c653a696e2e6a736f6e6ccb41d954fc40000000c40c78019bccc4c80200025c009ba6776f726b2d31a4636f7079"
)


class Stored(MarkerLog):
    def __init__(self, *markers):
        self.markers = {f"{number:032x}": data for number, data in enumerate(markers)}

    def read(self, *, everything):
        return self.markers

    def write(self, add, drop):
        raise AssertionError("reading must write nothing")


def test_markers_of_version_1_are_read():
    ledger = Ledger([])
    ledger.read(Stored(OF_MESSAGES, OF_RECORDS))
    assert ledger.known({b"0123456789abcdef", b"fedcba9876543210"}) == {b"0123456789abcdef"}
    ledger.begin_work("items", "work-1")
    assert ledger.earlier_positions("items", "copy") == {2, 3, 7}


@pytest.mark.parametrize("data", [OF_MESSAGES.replace(b"\x96\x01", b"\x96\x02"), OF_MESSAGES[:-5], b""])
def test_newer_or_damaged_marker_is_refused(data):
    with pytest.raises(AdapterError, match="newer Syncpoint"):
        Ledger([]).read(Stored(data))
