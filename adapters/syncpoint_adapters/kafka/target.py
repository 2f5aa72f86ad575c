"""A topic as an output."""

from collections.abc import Callable, Sequence

from syncpoint.adapter import Message, Refused, Target, Unavailable
from syncpoint_adapters.kafka.fitting import Fitter
from syncpoint_adapters.kafka.markers import MARKER_TOPICS
from syncpoint_adapters.kafka.options import name_fault
from syncpoint_adapters.kafka.stubs import is_own_reject, is_reject, stub, with_key


class KafkaTarget(Target):
    def __init__(
        self,
        fitter: Fitter,
        put: Callable[[str, Sequence[Message]], None],
        prefix: str,
        routed: bool,
        warn: Callable[[str, str], None] = lambda _code, _text: None,
        register: Callable[[str, Sequence[Message]], None] = lambda _name, _messages: None,
    ) -> None:
        self._fitter, self._put, self._prefix, self._routed, self._warn = fitter, put, prefix, routed, warn
        self._register = register

    def vet(self, name: str, messages: Sequence[Message]) -> None:
        topic = self._prefix + name
        if self._routed and (fault := self._route_fault(topic)):
            raise Refused.all_of(len(messages), fault)
        messages = self._keyed(topic, messages)
        faults = {
            index: fault
            for index, fault in self._fitter.faults(topic, messages).items()
            if not is_own_reject(messages[index]) or self._fitter.faults(topic, [stub(messages[index])])
        }
        if faults:
            raise Refused(faults)
        self._register(name, messages)

    def put(self, name: str, messages: Sequence[Message]) -> None:
        if not messages:
            return
        self._register(name, messages)
        topic = self._prefix + name
        messages = self._keyed(topic, messages)
        if is_own_reject(messages[:1][0]) and (faults := self._fitter.faults(topic, messages)):
            messages = [stub(each) if index in faults else each for index, each in enumerate(messages)]
            self._warn(
                "reject-truncated",
                f"The error topic {topic} got only the start of a record that it cannot accept. The whole "
                "record is on the input's topic until retention deletes it.",
            )
        self._put(topic, messages)

    def _keyed(self, topic: str, messages: Sequence[Message]) -> Sequence[Message]:
        needs_keys = messages and is_reject(messages[:1][0]) and self._fitter.rules(topic).needs_key
        return list(map(with_key, messages)) if needs_keys else messages

    def _route_fault(self, topic: str) -> str | None:
        if fault := name_fault(topic):
            return fault
        if topic.startswith("__") or MARKER_TOPICS in topic:
            return f"the Kafka topic {topic} is internal, and takes no routed records."
        try:
            self._fitter.rules(topic)
        except Unavailable as failure:
            if failure.cause != "missing":
                raise
            return str(failure)
        return None
