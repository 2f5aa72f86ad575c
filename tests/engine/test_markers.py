"""The stored form of commit markers. The kill tests show what they do."""

import pytest

from syncpoint.adapter import AdapterError, MarkerLog
from syncpoint.transaction.markers import MarkerLedger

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
    ledger = MarkerLedger()
    ledger.read(Stored(OF_MESSAGES, OF_RECORDS))
    of_messages, of_records = ledger.markers.values()
    assert (of_messages.source, of_messages.packed) == ("local:in", b"0123456789abcdef")
    assert (of_records.work, of_records.destination, of_records.positions()) == ("work-1", "copy", [2, 3, 7])


@pytest.mark.parametrize("data", [OF_MESSAGES.replace(b"\x96\x01", b"\x96\x03"), OF_MESSAGES[:-5], b""])
def test_newer_or_damaged_marker_is_refused(data):
    with pytest.raises(AdapterError, match="newer Syncpoint"):
        MarkerLedger().read(Stored(data))
