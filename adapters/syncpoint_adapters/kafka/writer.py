"""One transactional producer: what it has sent, and the result of each send."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from syncpoint.adapter import AdapterError, Message, OutcomeUnknown, Unavailable
from syncpoint.adapter.columns import column
from syncpoint.adapter.kit.deadlines import Runner
from syncpoint_adapters.kafka.cluster import Cluster
from syncpoint_adapters.kafka.deadlines import THREAD, let_go, timed_out
from syncpoint_adapters.kafka.errors import UNSUPPORTED, Denied, sort
from syncpoint_adapters.kafka.records import BATCH_OVERHEAD, headers_of_each, record_size
from syncpoint_adapters.kafka.source import TAKEN_AWAY, KafkaSource

_GRACE = 1.0
_NUDGE = 0.001
_BATCH_SIZE = 1_000_000
LONGEST_DELTAS = 16
"""What a record can grow by when it is not the first of its batch."""

_FENCED = frozenset({KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH})
RECORD_FAULTS = frozenset(
    {KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE, KafkaError.INVALID_RECORD}
)

# When a fatal error comes together with a delivery report, the client raises SystemError in its place.
_FATAL = KafkaError(KafkaError._FATAL)

SETTINGS = {
    "partitioner": "murmur2_random",
    "batch.size": _BATCH_SIZE,
    # How long keyless records stay with one partition. At the default, a large burst reaches only a few.
    "sticky.partitioning.linger.ms": 1,
    # Only a topic's own limit refuses a record, and the outbox bounds the queue.
    "message.max.bytes": 1_000_000_000,
    "queue.buffering.max.messages": 0,
    "queue.buffering.max.kbytes": 2**31 - 1,
    "delivery.report.only.error": True,
}


Guard = Callable[[], contextlib.AbstractContextManager[None]]


def stated_codec(cluster: Cluster) -> str | None:
    """The codec that the resource asks for, or None if it also tunes it."""
    stated = {name: value for name, value in cluster.options.client.items() if "compression." in name}
    codec = stated.pop("compression.type", "none")
    return None if stated else str(codec)


def taken_over() -> AdapterError:
    # Do not raise Unavailable: this worker would reconnect, and the two would fence each other for ever.
    return AdapterError(
        "another worker took over this map's commit markers on Kafka, so this one has stopped. "
        "Run a map with delivery: exactly_once in one place at a time."
    )


class BatchRefused(AdapterError):
    """The broker refused a batch for its content, and does not say which record is bad."""


class Writer:
    def __init__(
        self, cluster: Cluster, transactional_id: str, guard: Guard | None = None, codec: str | None = None
    ) -> None:
        """Fence the id's previous producer, and end its transaction.

        An id that several workers may use has a `guard`. It raises if another worker committed during a
        restart.
        """
        self._cluster, self._transactional_id, self._guard = cluster, transactional_id, guard
        self._failures: list[KafkaError] = []
        self._began: float | None = None
        self._is_stuck = False
        """A call has never returned, and would block the next call. Only a new producer fixes that."""
        self._topics: set[str] = set()
        self._queued_bytes: Counter[str] = Counter()
        self.codec = codec or stated_codec(cluster)
        self._compression = {"compression.type": codec} if codec else {}
        self._producer = self._start()
        self._runner = Runner(THREAD)
        self._await_last_call: Callable[[], None] = lambda: None

    @property
    def is_open(self) -> bool:
        return self._began is not None

    def use_codec(self, codec: str) -> None:
        """Call only between transactions. The default is no codec, since one can cost more than the map."""
        self.codec, self._compression = codec, {"compression.type": codec}
        self.restart()

    def send(self, topic: str, messages: Sequence[Message], largest_batch: int) -> None:
        produce = self._producer.produce
        try:
            self._begin()
            if topic not in self._topics:
                # Otherwise the client can take a second to look up a new topic.
                self._producer.list_topics(topic, self._cluster.deadline)
                self._topics.add(topic)
            parts = column(messages, "body"), column(messages, "key"), headers_of_each(messages)
            for body, key, headers in zip(*parts, strict=True):
                if largest_batch < _BATCH_SIZE:
                    size = record_size(Message(body, key=key), headers)
                    self._make_room(topic, size + LONGEST_DELTAS, largest_batch)
                # Keyword arguments would make the call 50% slower, so the defaults are spelled out.
                produce(topic, body, key, -1, None, None, 0, headers)
        except KafkaException as failure:
            raise self._explain(failure.args[0], f"write to the topic {topic}") from None

    def flush(self, meanwhile: Callable[[], None] | None = None) -> None:
        """`meanwhile` runs while the broker stores the last batches, and must not raise."""
        try:
            # A short flush sends those batches, which would otherwise linger.
            if meanwhile and self._producer.flush(_NUDGE):
                meanwhile()
            if self._producer.flush(self._cluster.deadline):
                raise timed_out()
        except KafkaException as failure:
            self._failures.append(failure.args[0])
        except SystemError:
            self._failures.append(_FATAL)
        if self._failures:
            raise self._explain(self._failures[0], f"write to {', '.join(sorted(self._topics)[:5])}")
        self._queued_bytes.clear()

    @contextlib.contextmanager
    def consuming(self, source: KafkaSource) -> Iterator[None]:
        """Add the source's held records to the transaction, while the block does other work."""
        offsets, proof = source.held_offsets()
        with self._adding_offsets(source):
            # Waiting for the first call gives the runner thread the GIL. It keeps the GIL until the second
            # call has begun.
            await_begin = self._launch(lambda _: self._begin())
            finish = self._launch(partial(self._producer.send_offsets_to_transaction, offsets, proof))
            await_begin()
        try:
            yield
        finally:
            # If the offsets are refused, the block's sends fail too. The offsets' error is the better
            # explanation.
            with self._adding_offsets(source):
                finish()

    def commit(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        """`meanwhile` runs while the broker commits, and must not raise."""
        if self._is_overdue():
            raise self._overdue()
        try:
            # As in `consuming`, this wait gives the runner thread the GIL.
            await_turn = self._launch(lambda _: None)
            finish = self._launch(self._producer.commit_transaction)
            await_turn()
            meanwhile()
            finish()
        except KafkaException as failure:
            error = failure.args[0]
            if self._guard and error.code() in _FENCED and not self._is_overdue():
                raise self._explain(error, "commit") from None
            # Even a refusal may be the answer to a retry, after a first try that succeeded.
            raise OutcomeUnknown(f"Kafka did not confirm the commit: {error.str()}.") from None
        self._began = None

    def abort(self) -> None:
        if self.is_open:
            try:
                self._call(self._producer.abort_transaction)
            except KafkaException as failure:
                raise self._explain(failure.args[0], "roll back") from None
            except SystemError:
                raise self._explain(_FATAL, "roll back") from None
        self._began = None
        self._failures.clear()
        self._queued_bytes.clear()

    def restart(self) -> None:
        """Abort, and continue with a new producer. A refused batch leaves a gap in the old one's sequence."""
        with (self._guard or contextlib.nullcontext)():
            self.abort()
            self._producer = self._start()
        self._topics.clear()

    def close(self, seconds: float) -> None:
        """Afterwards `is_open` tells whether a transaction may have been left behind."""

        def finish() -> None:
            # Not Producer.close(), which has no deadline and warns on standard error.
            producer = self._producer
            del self._producer, self._await_last_call
            if self.is_open:
                producer.abort_transaction(seconds)
                self._began = None

        self._runner.close()
        let_go(finish, seconds)

    def _start(self) -> Producer:
        failures: list[KafkaError] = []
        self._failures = failures
        producer = self._cluster.client(
            Producer,
            {
                "transactional.id": self._transactional_id,
                "transaction.timeout.ms": round(self._cluster.options.transaction_timeout * 1000),
                "on_delivery": lambda error, _: failures.append(error),
                **SETTINGS,
                **self._compression,
            },
        )
        try:
            self._cluster.warm_up(producer, "__transaction_state")
            producer.init_transactions(self._cluster.deadline)
        except KafkaException as failure:
            raise _no_transactions(failure.args[0]) from None
        return producer

    def _begin(self) -> None:
        if not self.is_open:
            self._producer.begin_transaction()
            self._began = time.monotonic()

    def _make_room(self, topic: str, size: int, largest_batch: int) -> None:
        """The client has one batch size for all topics, so queue no more than a topic with a lower limit
        accepts.
        """
        if BATCH_OVERHEAD + self._queued_bytes[topic] + size > largest_batch:
            self.flush()
        self._queued_bytes[topic] += size

    @contextlib.contextmanager
    def _adding_offsets(self, source: KafkaSource) -> Iterator[None]:
        try:
            yield
        except KafkaException as failure:
            if failure.args[0].code() in TAKEN_AWAY:
                raise source.taken_away() from None
            raise self._explain(failure.args[0], f"add the offsets of {source.topic} to the commit") from None

    def _call(self, call: Callable[[float], Any]) -> None:
        self._launch(call)()

    def _launch(self, call: Callable[[float], Any]) -> Callable[[], None]:
        """Start a transactional call, after any that is running. The returned function waits for it."""
        if self._is_stuck:
            raise timed_out()
        until = time.monotonic() + self._cluster.deadline
        outcome = self._runner.start(partial(_repeat, call, until))

        def finish() -> None:
            try:
                # After a broker's restart the client can wait for a coordinator past its own timeout.
                outcome.result(until + _GRACE - time.monotonic())
            except TimeoutError:
                self._is_stuck = True
                raise timed_out() from None

        self._await_last_call = finish
        return finish

    def _is_overdue(self) -> bool:
        timeout = self._cluster.options.transaction_timeout
        return self._began is not None and time.monotonic() - self._began > timeout

    def _overdue(self) -> Unavailable:
        return Unavailable(
            "a Kafka transaction stayed open too long, and is rolled back. If the cluster is healthy, "
            "commit fewer messages at a time, or raise the resource's transaction_timeout.",
            "timeout",
        )

    def _explain(self, error: KafkaError, doing: str) -> AdapterError:
        error = self._cause() or error
        if error.code() in RECORD_FAULTS:
            return BatchRefused(error.str())
        # The broker also fences a producer whose transaction it has timed out.
        if self._is_overdue():
            return self._overdue()
        if self._guard and error.code() in _FENCED:
            return taken_over()
        return sort(error, doing)

    def _cause(self) -> KafkaError | None:
        """The error that broke the open transaction.

        Other calls report only effects, such as a purged queue.
        """

        def probe(_seconds: float) -> None:
            try:
                self._producer.begin_transaction()
            except KafkaException as failure:
                if failure.args[0].fatal() or failure.args[0].txn_requires_abort():
                    causes.append(failure.args[0])

        causes: list[KafkaError] = []
        if self.is_open:
            # After a call that hangs, the probe would wait for a second full deadline.
            with contextlib.suppress(KafkaException, SystemError):
                self._await_last_call()
            with contextlib.suppress(KafkaException):
                self._call(probe)
        return next(iter(causes), None)


def _no_transactions(error: KafkaError) -> AdapterError:
    failure = sort(error, "start a transactional producer")
    text = f"{failure} If the cluster allows no transactions, give the resource transactions: false."
    if isinstance(failure, Unavailable) and error.code() not in UNSUPPORTED:
        return Unavailable(text, failure.cause) if failure.cause == "timeout" else failure
    return Denied(text) if isinstance(failure, Denied) else AdapterError(text)


def _repeat(call: Callable[[float], Any], until: float) -> None:
    while True:
        try:
            call(max(until - time.monotonic(), 0.01))
            return
        except KafkaException as failure:
            if not failure.args[0].retriable() or time.monotonic() >= until:
                raise
        time.sleep(0.01)
