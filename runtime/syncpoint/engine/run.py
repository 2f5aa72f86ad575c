"""The burst loop: one run of a map."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from syncpoint.engine.batch import NOBODY, Batch, Batches
from syncpoint.engine.blame import Judge
from syncpoint.engine.burst import Blamed, Burst, Complaint
from syncpoint.engine.control import SLICE, Conduct, log
from syncpoint.engine.deaths import Deaths
from syncpoint.engine.feed import Feed
from syncpoint.engine.inspection import inspect
from syncpoint.engine.parcels import output_parcels
from syncpoint.engine.session import LiveLink, MessagesRefused
from syncpoint.engine.settling import Settler
from syncpoint.engine.tables import LookupTable, index
from syncpoint.plan.model import Output
from syncpoint.state.tries import Tries


class Run:
    def __init__(self, conduct: Conduct, links: Sequence[LiveLink], tries: Tries, deaths: Deaths) -> None:
        self._conduct, self._plan, self._links, self._deaths = conduct, conduct.plan, links, deaths
        self._batches = Batches()
        reader = {card.name: live for live in links for card in live.link.inputs}
        self.lookups = {
            name: LookupTable(card, reader[name])
            for name, card in self._plan.inputs.items()
            if card.settings.lookup_by
        }
        self.feeds = {
            name: Feed(card, reader[name], conduct, self._batches) for name, card in self._plan.inputs.items()
        }
        for transaction in self._plan.transactions:
            siblings = [self.feeds[name] for name in transaction.cards if name in self.feeds]
            for feed in siblings:
                feed.siblings = siblings
        self._judge = Judge(conduct, tries, self._batches)
        self.settler = Settler(conduct, links, self.feeds, self._batches, self._judge, deaths)
        self._tables: dict[str, Any] = dict(self.lookups)
        self._integral_inputs: dict[str, Batch] = {}
        self._each_burst = [output for output in self._plan.outputs.values() if not output.integral]
        self._at_end = [output for output in self._plan.outputs.values() if output.integral]
        self._retained: list[Burst] = []
        """With integral outputs, every burst so far."""
        self._started_files: set[str] = set()
        self._facts = {"id": conduct.report.run, "map": self._plan.name, "started": datetime.now(UTC)}

    def execute(self) -> None:
        """Raises RunFailure, after which the settler must be told."""
        self._await_first_message()
        while burst := self._fetch():
            self._conduct.report.bursts += 1
            self._build(burst)
            self.settler.commit(lambda live: live.link.scope != "map")
            self._let_go(burst)
        if self._conduct.report.bursts:
            self._finish()
        else:
            self._find_nothing()
        self.settler.release()
        self.settler.tidy()

    # Fetching

    def _await_first_message(self) -> None:
        awaited = [feed for feed in self.feeds.values() if feed.awaits_first]
        driving = [feed for feed in self.feeds.values() if feed.card.drives]
        most, wait = (1 if self._deaths.going_singly else None), 0.0
        for feed in awaited:
            self._conduct.begin(feed.card.name)
        while awaited and not self._conduct.control.finish:
            if any(feed.poll(wait, most if feed.card.bursts else None) for feed in driving):
                return
            self._conduct.check()
            if not wait:
                addresses = " or ".join(str(feed.card.endpoint) for feed in awaited)
                log.info("Waiting for a message on %s. Ctrl-C stops; listen: 0 would not wait.", addresses)
                wait = SLICE if len(driving) == 1 else SLICE / 10

    def _fetch(self) -> Burst | None:
        is_first = not self._conduct.report.bursts
        singly = self._deaths.going_singly
        fetched: dict[str, Batch] = {}
        for name, feed in self.feeds.items():
            if feed.ended or name in self.lookups:
                continue
            self._conduct.begin(name)
            batch = feed.fetch(1 if singly and feed.card.bursts else None)
            self._deaths.holding(
                sum(len(b.messages) for f in self.feeds.values() if f.card.drives for b in f.batches[-1:])
            )
            if batch:
                fetched[name] = batch
                self._admit(batch)
            if feed.card.drives and feed.card.scope == "card":
                self._commit_input(feed, batch)
        has_work = any(batch.card.drives for batch in fetched.values())
        if not has_work and (not is_first or any(card.drives for card in self._plan.inputs.values())):
            return None
        if is_first:
            self._keep_integral_inputs(fetched)
        for table in self.lookups.values():
            table.next_burst()
        self._report_progress()
        facts = self._facts | {"burst": self._conduct.report.bursts + 1}
        return Burst(self._plan, facts, self._integral_inputs | fetched, self._tables, self._batches)

    def _admit(self, batch: Batch) -> None:
        self._judge.receive(batch)
        while faults := inspect(batch, self._plan):
            if not self._judge.hear(Blamed.at(batch.card.place, faults).complaints, ()):
                break

    def _keep_integral_inputs(self, fetched: dict[str, Batch]) -> None:
        self._integral_inputs = {name: batch for name, batch in fetched.items() if not batch.card.bursts}
        for name, feed in self.feeds.items():
            if feed.card.settings.index_by:
                self._tables[name] = index(feed.card, fetched.get(name))
            if feed.card.scope == "card" and not feed.card.drives:
                self._commit_input(feed, fetched.get(name))

    def _commit_input(self, feed: Feed, batch: Batch | None) -> None:
        if batch and batch.rejected:
            self.settler.stage_rejections(batch)
        self._commit_card(feed.card.name)

    def _commit_card(self, name: str) -> None:
        own = [live for live in self._links if live.link.scope == "card" and name in live.cards]
        for live in own:
            live.accept()
        self.settler.commit(own.__contains__)

    def _report_progress(self) -> None:
        driving = [feed for feed in self.feeds.values() if feed.card.drives]

        def waiting() -> int | None:
            counts = [feed.backlog() for feed in driving]
            return None if None in counts else sum(filter(None, counts))

        self._conduct.observer.progress(sum(feed.read for feed in driving), waiting)

    # Building

    def _build(self, burst: Burst) -> None:
        if self._deaths.going_singly:
            self._rehearse(burst)
        # An integral output may yet reject a message, which must then leave no trace.
        outputs = [o for o in self._each_burst if not (self._at_end and self._can_wait(o))]
        is_last_word = not self._at_end
        final = [
            b for b in burst.batches.values() if is_last_word and (b.card.bursts or not self._plan.bursts)
        ]

        def attempt() -> None:
            self._build_outputs(burst, self._each_burst if burst.has_work() else (), outputs)

        self._until_it_stands([burst], attempt, final)
        burst.irreversible.update(o.name for o in outputs if o.destination and o.name in burst.lists)
        self._retained += [burst] if self._at_end else []

    @staticmethod
    def _can_wait(output: Output) -> bool:
        return output.scope == "map" and output.settings.on_failure == "rollback"

    def _build_outputs(self, burst: Burst, built: Iterable[Output], staged: Sequence[Output]) -> None:
        for output in built:
            if output.name in burst.irreversible:
                continue
            self._conduct.begin(output.name)
            if output.name not in burst.lists:
                burst.build(output)
            self._conduct.check()
            if output in staged and output.destination:
                self._stage(burst, output)
                if output.scope == "card":
                    self._commit_card(output.name)
                    burst.irreversible.add(output.name)
            elif output.scope == "card":
                self._conduct.end([output.name])

    def _stage(self, burst: Burst, output: Output) -> None:
        end = output.destination
        assert end is not None
        live = self.settler.writer[end]
        as_values = not self._conduct.dry and live.takes_values(end)
        # A file is created even when there is nothing to put in it.
        starts_file = end.endpoint.capabilities.kind == "file" and output.name not in self._started_files
        reasons: dict[int, str] = {}
        for parcel in output_parcels(burst, output, end, live.link, as_values):
            try:
                if parcel.messages or starts_file:
                    live.stage(parcel)
            except MessagesRefused as refused:
                reasons |= refused.reasons
        if reasons:
            raise Blamed.at(output.place, reasons)

    def _until_it_stands(
        self, bursts: Sequence[Burst], attempt: Callable[[], None], final: Sequence[Batch]
    ) -> None:
        """Build and stage again without the messages that were blamed, until none is. Each pass finds all
        of a card's bad messages, so the passes number with the cards and retries, not with the messages."""
        batches = list(dict.fromkeys(batch for burst in bursts for batch in burst.batches.values()))
        while True:
            try:
                attempt()
                taken = self._taken(bursts)
                self._refuse_filtered(final, taken)
                break
            except Blamed as blamed:
                self._judge.hear(blamed.complaints, bursts)
                rejected = {number for batch in batches for number in batch.rejected}
                for live in self._links:
                    live.take_back()
                for burst in bursts:
                    if len(bursts) == 1 or burst.is_touched_by(blamed.complaints.keys()):
                        burst.leave_out(rejected)
        for batch in batches:
            batch.taken |= taken.intersection(batch.numbers)
            batch.judged = batch.judged or batch in final
            if batch.rejected or batch in final:
                self.settler.stage_rejections(batch)
        for live in self._links:
            live.accept()
        self._started_files.update(name for burst in bursts for name in burst.lists)

    def _taken(self, bursts: Iterable[Burst]) -> set[int]:
        taken: set[int] = set()
        for burst in bursts:
            for name, items in burst.lists.items():
                if name in self._plan.outputs and self._plan.outputs[name].destination:
                    taken.update(*items.behind())
        return taken - {NOBODY}

    def _refuse_filtered(self, batches: Iterable[Batch], taken: set[int]) -> None:
        complaints = {
            number: Complaint(batch.card.place, "no output took it, and the card has on_filtered: reject")
            for batch in batches
            if batch.card.settings.on_filtered == "reject"
            for number in batch.live()
            if number not in taken and number not in batch.taken
        }
        if complaints:
            raise Blamed(complaints)

    def _rehearse(self, burst: Burst) -> None:
        """Build each message alone and throw the result away, so that a death points at one message."""
        message = "The process died three times with no progress, so messages are tried one at a time."
        self._conduct.warn("going-singly", None, message)
        reference = {name: batch for name, batch in burst.batches.items() if not batch.card.drives}
        for name, batch in burst.batches.items():
            for number in batch.live() if batch.card.drives else ():
                at = slice(number - batch.first, number - batch.first + 1)
                one = replace(
                    batch, messages=batch.messages[at], values=batch.values[at], first=number, rejected={}
                )
                alone = Burst(self._plan, burst.run, reference | {name: one}, self._tables, self._batches)
                with self._deaths.suspecting(name, batch.fingerprint(number)):
                    for output in self._plan.outputs.values():
                        with suppress(Blamed, KeyError):
                            alone.build(output)

    def _let_go(self, burst: Burst) -> None:
        for name, batch in burst.batches.items():
            if not batch.card.bursts:
                for output in burst.irreversible if batch.card.error_queue and not self._at_end else ():
                    for number in set(batch.numbers).intersection(
                        n for p in burst.lists[output].behind() for n in p
                    ):
                        if output not in batch.written_to.setdefault(number, []):
                            batch.written_to[number].append(output)
            elif not self._at_end:
                self.feeds[name].let_go(batch)

    # Ending

    def _finish(self) -> None:
        bursts = self._retained or [
            Burst(
                self._plan,
                self._facts | {"burst": self._conduct.report.bursts},
                self._integral_inputs,
                self._tables,
                self._batches,
            )
        ]
        waited = [output for output in self._each_burst if self._can_wait(output)]
        whole = Burst(self._plan, bursts[-1].run, {}, self._tables, self._batches)

        def attempt() -> None:
            for burst in self._retained:
                self._build_outputs(burst, self._each_burst if burst.has_work() else (), waited)
            if self._retained and any(burst.has_work() for burst in self._retained):
                whole.join(self._retained)
                self._build_outputs(whole, self._at_end, self._at_end)

        open_batches = [b for burst in bursts for b in burst.batches.values() if not b.judged]
        self._until_it_stands([*bursts, whole], attempt, list(dict.fromkeys(open_batches)))
        self._warn_if_all_filtered()
        self.settler.commit(lambda live: True)

    def _warn_if_all_filtered(self) -> None:
        work = [feed for feed in self.feeds.values() if feed.card.drives] or [
            feed for feed in self.feeds.values() if not feed.card.is_table
        ]
        counts = [feed.counts() for feed in work]
        if any(c.filtered for c in counts) and not any(c.committed for c in counts):
            self._conduct.warn("all-filtered", _strictest(work), "No output took any message.")

    def _find_nothing(self) -> None:
        for feed in self.feeds.values():
            feed.forget()
        driving = [feed for feed in self.feeds.values() if feed.card.drives]
        self._conduct.warn("no-messages", _strictest(driving), "No messages were found")


def _strictest(feeds: Sequence[Feed]) -> str:
    """The card to name in a warning that concerns them all."""
    return next((feed for feed in feeds if feed.card.settings.warnings == "fail"), feeds[0]).card.name
