"""Running requests. Each is a burst of its own, so that no caller's data reaches another's work."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from syncpoint.adapter import Message, size_of
from syncpoint.engine.control import RunContext
from syncpoint.engine.inputs.batch import Batch
from syncpoint.engine.inputs.tables import FailedInRule
from syncpoint.engine.outputs.burst import Blamed, Burst
from syncpoint.engine.outputs.messages import named_messages, reply_messages
from syncpoint.engine.outputs.rpc_client import RpcClient, calls_of, take_replies
from syncpoint.engine.sessions import Sessions
from syncpoint.plan.model import Output, Plan
from syncpoint.rpc.journal import RpcTransaction
from syncpoint.rpc.protocol import Event
from syncpoint.rpc.records import Key
from syncpoint.rpc.wire import Answer, Arrival, Blame
from syncpoint.rpc.work import Addressed
from syncpoint.transaction.coordinator import Client, Coordinator, Share
from syncpoint.transaction.model import MessagesRefused
from syncpoint.transaction.participant import Participant
from syncpoint.transaction.staging import OutputBatch

NO_REPLY = Message(b"null", properties={"content_type": "application/json"})


@dataclass(eq=False)
class Job:
    arrival: Arrival
    number: int
    key: Key
    answer: Answer | None = None
    work: list[Addressed] = field(default_factory=list)
    replies: list[Message] = field(default_factory=list)
    replied_by: str | None = None
    is_taken: bool = False
    heard: dict[tuple[str, int], Answer] = field(default_factory=dict)
    """By card and index, the replies that no rollback undoes. Another try does not ask for them again."""

    def refuse(self, reason: str, blame: Blame = "request") -> None:
        self.answer, self.work, self.replied_by = Answer(None, reason, blame), [], None


class Working(Client):
    """One try at some requests of a batch."""

    def __init__(
        self,
        context: RunContext,
        rpc: RpcClient,
        sessions: Sessions,
        batch: Batch,
        shared: Burst,
    ) -> None:
        """`shared` has the reference inputs."""
        self._context, self._plan, self._rpc = context, context.plan, rpc
        self._offered: dict[int, Job] = {}
        self._sessions, self._batch, self._shared = sessions, batch, shared
        self.nested: dict[str, RpcTransaction] = {}
        """By the transaction that is being served: the one in which other services are called for it."""

    def run(self, jobs: Sequence[Job]) -> None:
        """Gives every job its answer. Card by card, so that a card's calls are all in flight together."""
        bursts = {job: self._burst(job) for job in jobs}
        for output in self._plan.outputs.values():
            as_values = bool(
                output.destination
                and self._sessions.writer[output.destination].takes_values(output.destination)
            )
            for job, burst in bursts.items():
                if job.answer is None:
                    try:
                        self._build(job, burst, output, as_values)
                    except FailedInRule as lookup:
                        # A bad row concerns only the requests that ask for it.
                        if lookup.failure.transient:
                            raise
                        job.refuse(str(lookup.failure))
                    except Blamed as blamed:
                        job.refuse(reason_of(blamed))
            if output.service:
                self._call({job: burst for job, burst in bursts.items() if job.answer is None}, output)
            self._context.check()
        self._find_refusals([job for job in jobs if job.answer is None])
        for job in jobs:
            if job.answer is None:
                self._answer(job)

    def _burst(self, job: Job) -> Burst:
        batch, shared = self._batch, self._shared
        job.answer, job.work, job.replies, job.is_taken = None, [], [], False
        number = batch.ordinal + job.number - batch.first + 1
        batches = {**shared.batches, batch.card.name: batch.alone(job.number)}
        return Burst(
            self._plan, {**shared.run, "burst": number}, batches, shared.tables, shared.everything, number
        )

    def _build(self, job: Job, burst: Burst, output: Output, as_values: bool) -> None:
        items = burst.build(output)
        job.is_taken = job.is_taken or bool(
            items.values and output.sends and output.name not in burst.fetching
        )
        if output.settings.reply:
            job.replies += reply_messages(burst, output)
            job.replied_by = output.name if items.values else job.replied_by
        elif (end := output.destination) and items.values:
            for name, _, messages in named_messages(burst, output, end, as_values):
                address = f"{end.endpoint.resource}:{name}"
                job.work += [Addressed(output.name, address, message) for message in messages]

    def _call(self, bursts: Mapping[Job, Burst], output: Output) -> None:
        calls = {}
        for job, burst in bursts.items():
            try:
                calls[job] = calls_of(burst, output)
            except Blamed as blamed:
                job.refuse(reason_of(blamed))
                continue
            for call in calls[job]:
                call.deadline = job.arrival.deadline
                if output.joins_caller:
                    call.transaction = self._nested(job.key[0])
        new = [
            call
            for job, own in calls.items()
            for i, call in enumerate(own)
            if (output.name, i) not in job.heard
        ]
        answered: dict[int, Answer] = {}
        self._rpc.call(output, dict(enumerate(new)), answered)
        answers = (answered[index] for index in range(len(new)))
        for job, own in calls.items():
            heard = [job.heard.get((output.name, index)) or next(answers) for index in range(len(own))]
            if not output.joins_caller:
                job.heard |= {(output.name, i): answer for i, answer in enumerate(heard) if answer.reply}
            if stuck := next((answer for answer in heard if answer.blame == "nobody"), None):
                job.refuse(stuck.error, "nobody")
                continue
            try:
                take_replies(bursts[job], output, heard)
            except Blamed as blamed:
                job.refuse(reason_of(blamed))

    def _nested(self, parent: str) -> RpcTransaction:
        if parent not in self.nested:
            self.nested[parent] = RpcTransaction(parent=parent)
        return self.nested[parent]

    def roll_back(self, parents: Sequence[str]) -> None:
        if nested := [self.nested.pop(parent) for parent in parents if parent in self.nested]:
            self._rpc.caller.decide(nested, Event.ROLLBACK)
            self._rpc.caller.tell()

    def _find_refusals(self, jobs: Sequence[Job]) -> None:
        """Offer the work to its targets and take it back, so that a refusal reaches the caller in time."""
        self._offered = {job.number: job for job in jobs}
        for batch in batches_for(self._plan, [(job.number, entry) for job in jobs for entry in job.work]):
            self._sessions.writer[batch.destination].add(batch)
        Coordinator(Share(self, [writer for writer in self._sessions if writer.buffer])).try_out()

    def refused(self, participant: Participant, refusal: MessagesRefused, share: Share) -> None:
        batch = next(batch for batch in participant.buffer.batches if batch.indexes_of(refusal.reasons))
        for number, reason in refusal.reasons.items():
            self._offered[number].refuse(f"{self._plan.card(batch.destination.owner).place}: {reason}.")
        for writer in share.participants:
            writer.leave_out(refusal.reasons)

    def _answer(self, job: Job) -> None:
        card = self._batch.card
        if len(job.replies) > 1:
            job.refuse(f"{card.place}: a request takes one reply, and the map built {len(job.replies)}.")
        elif not job.is_taken and card.settings.on_filtered == "reject":
            job.refuse(f"{card.place}: no output took it, and the card has on_filtered: reject.")
        else:
            job.answer = Answer(job.replies[0] if job.replies else NO_REPLY)


def reason_of(blamed: Blamed) -> str:
    complaint = next(iter(blamed.complaints.values()))
    return f"{complaint.place}: {complaint.what.rstrip('.')}.{complaint.hint}"


def batches_for(plan: Plan, entries: Sequence[tuple[int, Addressed]]) -> list[OutputBatch]:
    """Of these numbered messages, in the order of the cards."""
    grouped: dict[str, dict[str, tuple[list[int], list[Message]]]] = {name: {} for name in plan.outputs}
    for number, (card, address, message) in entries:
        numbers, messages = grouped[card].setdefault(address, ([], []))
        numbers.append(number)
        messages.append(message)
    return [
        OutputBatch(end, address.partition(":")[2], messages, numbers, size_of(messages))
        for card, by_address in grouped.items()
        if (end := plan.outputs[card].destination)
        for address, (numbers, messages) in by_address.items()
    ]
