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
from syncpoint.adapter.contract import (
    Adapter,
    Capabilities,
    Failure,
    Inbox,
    MarkerLog,
    Session,
    Source,
    Target,
    Work,
)
from syncpoint.adapter.envelope import fold, from_text, to_text, unfold
from syncpoint.adapter.errors import AdapterError, Cause, OutcomeUnknown, Refused, Unavailable, unreachable
from syncpoint.adapter.message import REDRIVEN, UNPARSED, Message, Properties, Repeated, text_or_bytes
from syncpoint.adapter.options import Duration, ResourceOptions, Settings, Size, Tls

__all__ = [
    "REDRIVEN",
    "UNPARSED",
    "Adapter",
    "AdapterError",
    "Capabilities",
    "Cause",
    "Duration",
    "Failure",
    "Format",
    "Inbox",
    "Lock",
    "MarkerLog",
    "Message",
    "OutcomeUnknown",
    "Properties",
    "RecordBatch",
    "RecordWriter",
    "Refused",
    "Repeated",
    "Resource",
    "ResourceOptions",
    "Session",
    "Settings",
    "Size",
    "Source",
    "SourceCard",
    "Store",
    "Target",
    "TargetCard",
    "Tls",
    "Unavailable",
    "Work",
    "fold",
    "from_text",
    "text_or_bytes",
    "to_text",
    "unfold",
    "unreachable",
]
