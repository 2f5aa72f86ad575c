"""What is still committed when a run fails, before all else rolls back."""

from collections.abc import Mapping, Sequence

import msgspec

from syncpoint.adapter import AdapterError
from syncpoint.engine.committer import Committer
from syncpoint.engine.control import RunContext
from syncpoint.engine.error_policy import ErrorPolicy
from syncpoint.engine.inputs.batch import Batch, Fate
from syncpoint.engine.inputs.reader import InputReader
from syncpoint.engine.inputs.redeliveries import Redeliveries
from syncpoint.engine.outcomes import Outcomes
from syncpoint.engine.report import Culprit
from syncpoint.engine.sessions import Sessions
from syncpoint.engine.state.changes import StateChanges
from syncpoint.exit_codes import ExitCode
from syncpoint.failure import RunFailure, Stopped
from syncpoint.transaction.participant import Participant
from syncpoint.transaction.staging import OutputBatch

_OUTAGES = (ExitCode.UNREACHABLE, ExitCode.UNKNOWN)
_SHOWN_MESSAGES = 1000
_SHOWN_BYTES = 2000


class Failing(msgspec.Struct):
    context: RunContext
    sessions: Sessions
    readers: Mapping[str, InputReader]
    outcomes: Outcomes
    policy: ErrorPolicy
    committer: Committer
    redeliveries: Redeliveries
    state: StateChanges

    def settle(self, failure: RunFailure) -> list[str]:
        """Returns what the user should know beyond the failure itself."""
        notes, committer, plan = [], self.committer, self.context.plan
        is_recorded, is_noted = committer.is_recorded, False
        if self.context.mode.serving:
            self._note_culprits(failure)
        try:
            if not (self.context.dry or self.context.mode.hosted or is_recorded):
                self._commit_delivered(failure)
                self._commit_despite(failure)
                self._set_aside(failure)
            is_noted = self.redeliveries.note_returning(is_recorded and self.state.is_written)
        except (RunFailure, AdapterError) as second:
            notes.append(f"Then, while settling: {second}")
        finally:
            committer.release()
        is_repeated = not (is_recorded and (committer.covers or is_noted))
        if is_recorded:
            notes.append("The commit is recorded in the state, and the next run finishes it.")
        has_returned = any(self.outcomes.counts(card).rolled_back for card in plan.inputs.values())
        if is_repeated and has_returned and committer.ahead_of_inputs:
            notes.append(
                "Messages that were rolled back had already been committed to "
                f"{', '.join(committer.ahead_of_inputs)}, so the next run repeats them there."
            )
        if self.policy.at_error_limit:
            notes.append(
                "The input has reached its error_limit, so the map may be at fault and nothing was moved."
            )
        return notes

    def _note_culprits(self, failure: RunFailure) -> None:
        """An operator must see what a skip would set aside, and a peek at the source may have a cost."""
        batches, report = self.outcomes.batches, self.context.report
        numbers = [number for number in failure.culprits if number in batches]
        report.culprit_count = len(numbers)
        redact = self.context.plan.source.project.redact
        for batch, own in batches.split(numbers[:_SHOWN_MESSAGES]):
            for number in own if batch.card.is_queue and batch.card.consumed else ():
                body = batch.message(number).body
                # Cutting before the secrets are struck could leave the start of one.
                text = body and redact(body[: 2 * _SHOWN_BYTES].decode(errors="backslashreplace"))
                start = None if body is None else (text or "")[:_SHOWN_BYTES]
                place, size = batch.describe(number), len(body or b"")
                report.culprits.append(
                    Culprit(batch.card.name, batch.fingerprint(number), place, start, size)
                )

    def _held(self, participants: Sequence[Participant]) -> list[Batch]:
        cards = [card for each in participants for card in self.sessions.link[each].inputs]
        return [batch for card in cards for batch in self.outcomes.held(card)]

    def _commit_delivered(self, failure: RunFailure) -> None:
        """What a target without a transaction has taken cannot be recalled. So the input messages up to the
        first that it has not taken are committed, with their share of the other outputs."""
        plan, sessions = self.context.plan, self.sessions
        stuck = [each for each in sessions if each.has_failed]
        sources = [each for each in sessions if each.consumes]
        if not (plan.divisible and sources and any(each.buffer.has_delivered for each in stuck)):
            return
        if (
            plan.state.collecting
            or any(o.joins_caller for o in plan.outputs.values())
            or not all(s.capabilities.partial_commit for s in sources)
        ):
            return
        if isinstance(failure, Stopped) and any(
            e.is_service and e.buffer for e in sessions if e not in stuck
        ):
            return
        for each in stuck:
            if each.is_service and (each.has_suspects or failure.exit_code in _OUTAGES):
                _doubt_last_refusals(each.buffer.batches)
        held = self._held(sources)
        back = self._going_back(stuck, held)
        if not 0 < len(back) < sum(map(len, held)) or not all(b.is_closed for b in held):
            return
        unstaged = {
            batch: [n for n, r in batch.rejected.items() if not r.staged and n not in back] for batch in held
        }
        sessions.accept()
        if not all(each.leave_out(back.union(*unstaged.values())) for each in sessions):
            return
        for batch in held:
            self.outcomes.give_back(batch, back.intersection(batch.numbers))
            self.outcomes.pardon(batch, back.intersection(batch.rejected), Fate.RETURNED)
            self.committer.report(batch, unstaged[batch])
            self.committer.stage_rejections(batch)
        sessions.accept()
        self.committer.commit(("burst", "map"))

    def _going_back(self, stuck: Sequence[Participant], held: Sequence[Batch]) -> set[int]:
        """All from the first message that is unsent. But requests that went side by side leave gaps, and
        then only the gaps go back, unless that would put anything out of order."""
        plan, numbers = self.context.plan, [number for batch in held for number in batch.numbers]
        unsent = {number for each in stuck for number in each.buffer.unsent_numbers()}
        if (
            all(batch.unproven is not None for each in stuck for batch in each.buffer.batches)
            and all(b.card.is_queue and not b.card.endpoint.capabilities.counts_tries for b in held)
            and (plan.ordering == "none" or sum(bool(o.destination) for o in plan.outputs.values()) == 1)
            and not any(each.buffer.delivered_among(unsent) for each in stuck)
            and unsent.issubset(numbers)
        ):
            return unsent
        bound = min(unsent, default=None)
        return {number for number in numbers if bound is not None and number >= bound}

    def _commit_despite(self, failure: RunFailure) -> None:
        sessions = self.sessions
        by_choice = [
            e for e in sessions if failure.blame == "work" and sessions.link[e].on_failure == "commit"
        ]
        rescues = []
        for reader in self.readers.values():
            card = reader.card
            for batch in self.outcomes.in_hand(card):
                unstaged = [number for number, rejection in batch.rejected.items() if not rejection.staged]
                # An input that is consumed whatever happens must not take its rejects with it.
                is_gone = reader.link in by_choice or (not batch.is_held and card.scope == "card")
                if is_gone and card.error_queue and unstaged:
                    self.committer.stage_errors(batch, unstaged)
                    rescues.append(sessions.writer[card.error_queue])
                else:
                    self.outcomes.pardon(batch, unstaged, Fate.OPEN)
        if participants := [each for each in sessions if each in by_choice or each in rescues]:
            for participant in participants:
                participant.accept()
            self.committer.commit((), participants)

    def _set_aside(self, failure: RunFailure) -> None:
        """Move the messages that have used their last try, and only those. Where the source cannot consume
        just some of what it holds, they go back, and are rejected when they next arrive. So they do if their
        rejection has more to commit with: the state, or an output."""
        exhausted, sessions, plan = self.policy.use_tries(failure), self.sessions, self.context.plan
        if any(batch.is_from_state for batch in exhausted) or any(o.reports for o in plan.outputs.values()):
            return
        for source in {sessions.reader[batch.card.name] for batch in exhausted}:
            cards, held = sessions.link[source].inputs, self._held([source])
            if any(batch.is_from_state or Fate.HELD in batch.fates for batch in held):
                continue
            is_all = all(len(exhausted.get(batch, ())) == len(batch) for batch in held)
            is_all = is_all and not any(self.readers[card.name].peeked for card in cards)
            writers = {
                sessions.writer[b.card.error_queue] for b in held if b in exhausted and b.card.error_queue
            }
            if not source.holding or not (is_all or source.capabilities.partial_commit):
                continue
            if any(each.holding for each in writers - {source}):
                continue
            if not all(each.discard_writes() for each in {source, *writers}):
                continue
            for card in cards:
                self.committer.unshow(card)
            for batch in held:
                self.outcomes.give_back(batch, batch.numbers)
                for number, rejection in exhausted.get(batch, {}).items():
                    self.outcomes.reject(batch, number, rejection)
                if batch in exhausted:
                    self.committer.stage_errors(batch, list(exhausted[batch]))
            moving = [*(each for each in sessions if each in writers - {source}), source]
            for participant in moving:
                participant.accept()
            ahead = dict(self.committer.ahead_of_inputs)
            self.committer.commit((), moving)
            self.committer.ahead_of_inputs = ahead


def _doubt_last_refusals(batches: Sequence[OutputBatch]) -> None:
    """What a service refused after its last success may have been the start of its outage. Those messages
    count as unsent, so they go back to their source."""
    if any(batch.unproven is not None for batch in batches):
        numbers = {number for batch in batches for number in batch.unproven or ()}
        for batch in batches:
            batch.put_back(batch.indexes_of(numbers))
        return
    for batch in reversed(batches):
        last = batch.delivered[-1] if batch.delivered else -1
        batch.left_out = {index for index in batch.left_out if index < last}
        if batch.delivered:
            return
