"""The protocol's messages, as headers."""

import re
import time
from hashlib import blake2b
from typing import Any, Final, Literal, cast

import msgspec
from msgspec.structs import replace

from syncpoint.adapter import Message, Properties
from syncpoint.rpc.protocol import Outcome

VERSION: Final = "1"
PROTOCOL: Final = "syncpoint-protocol"
VERB: Final = "syncpoint-verb"
TRANSACTION: Final = "syncpoint-transaction"
DEADLINE: Final = "syncpoint-deadline"
CALLER: Final = "syncpoint-caller"
ERROR: Final = "syncpoint-error"
BLAME: Final = "syncpoint-blame"
OUTCOME: Final = "syncpoint-outcome"
ITEM_CORRELATION: Final = "syncpoint-item-correlation-id"
"""The message's own correlation id. The request's id replaces it in the usual property."""
_HEADERS: Final = frozenset({PROTOCOL, VERB, TRANSACTION, DEADLINE, CALLER, BLAME, OUTCOME, ITEM_CORRELATION})
_ID = re.compile(r"[\w.:-]{1,100}", re.ASCII)
_MAX_REASON = 2000

Blame = Literal["request", "nobody"]


class Answer(msgspec.Struct):
    """A reply, or an error."""

    reply: Message | None = None
    error: str = ""
    blame: Blame = "request"


class Arrival(msgspec.Struct):
    """A message on a service's queue."""

    verb: str
    """"call", "commit" or "rollback"."""
    message: Message
    """Without the protocol's parts."""
    reply_to: str | None
    correlation_id: str | None
    request: str | None
    """Identifies the request. Only a repeat of the request has the same value."""
    transaction: str | None = None
    deadline: float | None = None
    caller: str = ""
    fault: str | None = None


def _stamped(message: Message, headers: dict[str, Any], properties: dict[str, Any]) -> Message:
    own = message.properties or {}
    if "correlation_id" in own and headers[VERB] == "call":
        headers[ITEM_CORRELATION] = own["correlation_id"]
    if message.headers:
        headers = {name: value for name, value in message.headers.items() if name not in _HEADERS} | headers
    return Message(
        message.body,
        id=message.id,
        key=message.key,
        headers=headers,
        properties=cast(Properties, {**own, **properties}),
    )


def request(
    message: Message, request_id: str, reply_to: str, transaction: str | None, deadline: float, caller: str
) -> Message:
    headers = {PROTOCOL: VERSION, VERB: "call", DEADLINE: str(int(deadline * 1000))}
    if transaction:
        headers |= {TRANSACTION: transaction, CALLER: caller}
    # With an expiry, requests do not pile up while their service is down.
    expiry = max(0, int((deadline - time.time()) * 1000)) + 1000
    return _stamped(message, headers, {"correlation_id": request_id, "reply_to": reply_to, "expiry": expiry})


def decision(commit: bool, transaction: str, reply_to: str, deadline: float) -> Message:
    headers = {
        PROTOCOL: VERSION,
        VERB: "commit" if commit else "rollback",
        TRANSACTION: transaction,
        DEADLINE: str(int(deadline * 1000)),
    }
    return _stamped(Message(b"{}"), headers, {"correlation_id": transaction, "reply_to": reply_to})


def answering(arrival: Arrival, answer: Answer | Outcome) -> Message:
    headers: dict[str, Any] = {PROTOCOL: VERSION}
    if isinstance(answer, Outcome):
        message = Message(b"{}")
        headers |= {VERB: "done", OUTCOME: answer.value}
    elif answer.reply is None:
        reason = answer.error[:_MAX_REASON].encode(errors="replace")
        message = Message(reason, properties={"content_type": "text/plain"})
        headers |= {VERB: "error", ERROR: reason.decode(), BLAME: answer.blame}
    else:
        message = answer.reply
        headers[VERB] = "reply"
    correlation = {"correlation_id": arrival.correlation_id} if arrival.correlation_id else {}
    return _stamped(message, headers, correlation)


def _bare(message: Message, dropped: tuple[str, ...], correlation_id: object = None) -> Message:
    headers = {name: value for name, value in (message.headers or {}).items() if name not in _HEADERS}
    properties = {name: value for name, value in (message.properties or {}).items() if name not in dropped}
    if isinstance(correlation_id, str):
        properties["correlation_id"] = correlation_id
    return replace(message, headers=headers or None, properties=properties or None)


def read_arrival(message: Message) -> Arrival:
    headers, properties = message.headers or {}, message.properties or {}
    reply_to, correlation_id = properties.get("reply_to"), properties.get("correlation_id")
    if PROTOCOL not in headers:
        # A JMS client expects its message's id back.
        correlation_id = correlation_id or message.id
        known = repr((reply_to, correlation_id, message.id if not reply_to else None, message.body))
        name = blake2b(known.encode(), digest_size=16).hexdigest() if reply_to and correlation_id else None
        return Arrival("call", _bare(message, ("reply_to", "expiry")), reply_to, correlation_id, name)
    bare = _bare(message, ("reply_to", "expiry", "correlation_id"), headers.get(ITEM_CORRELATION))
    arrival = Arrival("call", bare, reply_to, correlation_id, None)
    verb, transaction, deadline = headers.get(VERB), headers.get(TRANSACTION), str(headers.get(DEADLINE))
    if str(headers[PROTOCOL]) != VERSION:
        arrival.fault = f"this service supports only version {VERSION} of {PROTOCOL}."
    elif verb not in ("call", "commit", "rollback"):
        arrival.fault = f"{VERB} must be call, commit or rollback."
    elif not (deadline.isascii() and deadline.isdigit() and len(deadline) <= 13):
        arrival.fault = f"{DEADLINE} must be a time in milliseconds since 1970."
    elif (transaction is not None or verb != "call") and not _is_id(transaction):
        arrival.fault = f'{TRANSACTION} must be up to 100 letters, digits, ".", ":", "_" or "-".'
    elif verb == "call" and not (reply_to and _is_id(correlation_id)):
        arrival.fault = (
            'a call needs a reply-to, and a correlation id of letters, digits, ".", ":", "_" or "-".'
        )
    else:
        arrival.verb, arrival.request, arrival.transaction = verb, correlation_id, transaction
        arrival.deadline = int(deadline) / 1000
        arrival.caller = str(headers.get(CALLER, ""))[:200].replace("\0", "")
    return arrival


def plain_arrival(message: Message, identity: str | None) -> Arrival:
    """A request from a source that delivers the answer itself."""
    return Arrival("call", _bare(message, ("reply_to", "expiry")), None, None, identity)


def _is_id(value: object) -> bool:
    return isinstance(value, str) and _ID.fullmatch(value) is not None


def read_answer(message: Message, in_transaction: bool) -> Answer:
    headers = message.headers or {}
    if headers.get(VERB) == "error":
        blame: Blame = "nobody" if headers.get(BLAME) == "nobody" else "request"
        return Answer(None, str(headers.get(ERROR, "no reason was given")), blame)
    if in_transaction and PROTOCOL not in headers:
        reason = "it is not a Syncpoint service, so it cannot join a transaction. Call it outside one."
        return Answer(None, reason, "nobody")
    reply = _bare(message, ("correlation_id", "expiry", "reply_to"))
    reply.id = reply.position = reply.receipt = None
    return Answer(reply)


def read_outcome(message: Message) -> Outcome | None:
    headers = message.headers or {}
    is_done = headers.get(VERB) == "done"
    return next((known for known in Outcome if is_done and known == headers.get(OUTCOME)), None)
