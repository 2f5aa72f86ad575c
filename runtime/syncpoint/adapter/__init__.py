"""The public adapter API. Start with `contract.py`."""

from syncpoint.adapter.cards import (
    Format,
    Lock,
    RecordBatch,
    RecordWriter,
    Resource,
    SourceCard,
    Store,
    TargetCard,
)
from syncpoint.adapter.columns import size_of
from syncpoint.adapter.contract import (
    Adapter,
    Capabilities,
    Failure,
    Inbox,
    MarkerLog,
    Sender,
    Session,
    Source,
    Target,
    Trust,
    Work,
)
from syncpoint.adapter.envelope import fold, from_text, to_text, unfold
from syncpoint.adapter.errors import AdapterError, Cause, OutcomeUnknown, Refused, Unavailable, unreachable
from syncpoint.adapter.message import (
    KEYLESS,
    QUERY,
    REDRIVEN,
    TRUNCATED,
    UNPARSED,
    Message,
    Properties,
    Repeated,
    text_or_bytes,
)
from syncpoint.adapter.options import Duration, ResourceOptions, Settings, Size, Tls, tls_context
from syncpoint.adapter.protocols.planning import CardSettings, SettingFault
from syncpoint.adapter.seeking import Move, Seekable, Start, read_start
from syncpoint.adapter.striking import strike
from syncpoint.dates.parts import TooPrecise
from syncpoint.dates.reading import read_moment, read_time

__all__ = [
    "KEYLESS",
    "QUERY",
    "REDRIVEN",
    "TRUNCATED",
    "UNPARSED",
    "Adapter",
    "AdapterError",
    "Capabilities",
    "CardSettings",
    "Cause",
    "Duration",
    "Failure",
    "Format",
    "Inbox",
    "Lock",
    "MarkerLog",
    "Message",
    "Move",
    "OutcomeUnknown",
    "Properties",
    "RecordBatch",
    "RecordWriter",
    "Refused",
    "Repeated",
    "Resource",
    "ResourceOptions",
    "Seekable",
    "Sender",
    "Session",
    "SettingFault",
    "Settings",
    "Size",
    "Source",
    "SourceCard",
    "Start",
    "Store",
    "Target",
    "TargetCard",
    "Tls",
    "TooPrecise",
    "Trust",
    "Unavailable",
    "Work",
    "fold",
    "from_text",
    "read_moment",
    "read_start",
    "read_time",
    "size_of",
    "strike",
    "text_or_bytes",
    "tls_context",
    "to_text",
    "unfold",
    "unreachable",
]
