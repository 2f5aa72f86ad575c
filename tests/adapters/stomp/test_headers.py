import random

from stomp.utils import parse_frame

from syncpoint_adapters.stomp.transport import read_headers

PIECES = [b"a", b"b", b"c", b"n", b":", b" ", b"\\c", b"\\n", b"\\r", b"\\\\", b"\\t", b"\xff", "é".encode()]


def test_deliveries_are_read_as_stomp_py_reads_them():
    chance = random.Random(1)
    for _ in range(2000):
        lines = [
            b"".join(chance.choices(PIECES, k=chance.randint(1, 6))) for _ in range(chance.randint(0, 6))
        ]
        head = chance.choice([b"\n", b"\r\n"]).join([b"MESSAGE", *lines, b"", b""])
        assert list(read_headers(head).items()) == list(parse_frame(head).headers.items()), head
