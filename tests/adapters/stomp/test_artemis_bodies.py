"""What Java producers send to Artemis, and STOMP cannot deliver."""

import subprocess

import pytest

from syncpoint.adapter import AdapterError
from tests.adapters.stomp.broker import ROOM, bodies, commit, take

# The bodies are laid out as Artemis's JMS client does it.
JAVA = """\
import org.apache.activemq.artemis.api.core.*;
import org.apache.activemq.artemis.api.core.client.*;
import org.apache.activemq.artemis.utils.collections.TypedProperties;

class Peer {
    public static void main(String[] arguments) throws Exception {
        try (var locator = ActiveMQClient.createServerLocator(arguments[0]);
             var session = locator.createSessionFactory().createSession()) {
            for (int n = 1; n < arguments.length; n += 2) {
                String[] kind = arguments[n + 1].split(":", 2);
                ClientMessage message = session.createMessage(true);
                var body = message.getBodyBuffer();
                if (kind[0].equals("map")) {
                    var map = new TypedProperties();
                    for (int entry = 0; entry < Integer.parseInt(kind[1]); entry++)
                        map.putIntProperty(SimpleString.of("amount" + entry), 1990);
                    map.encode(body.byteBuf());
                    message.setType(Message.MAP_TYPE);
                } else if (kind[0].equals("object")) {
                    body.writeInt(4);
                    body.writeInt(0xaced0005);
                    message.setType(Message.OBJECT_TYPE);
                } else if (kind[0].equals("bytes")) {
                    body.writeBytes(new byte[Integer.parseInt(kind[1])]);
                    message.setType(Message.BYTES_TYPE);
                } else {
                    body.writeNullableSimpleString(SimpleString.of(kind[1].replace('~', (char) 0)));
                    message.setType(Message.TEXT_TYPE);
                }
                session.createProducer(arguments[n]).send(message);
            }
        }
    }
}
"""


def send_from_java(art, folder, sends):
    """`sends` are pairs of a queue and a kind of message. A tilde in a text stands for NUL."""
    (folder / "Peer.java").write_text(JAVA)
    words = [word for send in sends for word in send]
    subprocess.check_call(
        [*art.server.java, folder / "Peer.java", f"tcp://127.0.0.1:{art.server.port}", *words]
    )


def test_map_or_object_fails_the_run_and_stays_on_its_queue(art, tmp_path):
    queues = {art.queue(): kind for kind in ("map:1", "map:2", "map:9", "map:9000", "object:")}
    sends = [(name, sent) for name, kind in queues.items() for sent in ("text:before", kind)]
    send_from_java(art, tmp_path, sends)
    for name in queues:
        session, source = art.input(name)
        assert bodies(take(source, 1)) == [b"before"]
        commit(session)
        with pytest.raises(AdapterError, match="MapMessage"):
            source.fetch(1, 60, ROOM)
        session.close()
        assert art.peek(name, 1, bodiless="accept")[0].body[:1] in (b"", b"\0")


def test_bodies_that_only_resemble_a_map_are_read(art, tmp_path):
    name = art.queue()
    send_from_java(art, tmp_path, [(name, kind) for kind in ("bytes:1", "bytes:200000", "text:a~b")])
    art.send(name, [b"", b"\0"])
    art.send(name, [b"", b"\0"], body="bytes")
    art.server.publish(name, [b"", b"\0"])
    assert bodies(art.peek(name, 9)) == [b"\0", bytes(200_000), b"a\0b", *[b"", b"\0"] * 3]
