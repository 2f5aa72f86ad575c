"""One broker's results as Markdown."""

from benchmarks.measuring import Sample, at_least, print_table

_HEADING = [
    "Side",
    "Batch",
    "msg/s, median (range)",
    "Client CPU, µs/msg",
    "Broker CPU, µs/msg",
    "Peak memory, MB",
    "Syncpoint's ratio",
    "Target",
]


def print_report(broker, contestants, rates):
    """Syncpoint is the first contestant."""
    ours = rates[contestants[0].side.key]
    rounds = len(ours.values)
    print(f"{broker.title}, {rounds} x {contestants[0].count:,} messages: {broker.setting}.\n")
    rows = []
    for each in contestants:
        side, rate, peak = each.side, rates[each.side.key], each.consumer.peak_megabytes()
        ratio = ours.median / rate.median
        rows.append(
            [
                side.title,
                f"{each.job.batch:,}",
                f"{rate:,.0f}",
                f"{Sample(each.client_microseconds[-rounds:]).median:.1f}" if peak else "in the broker",
                f"{Sample(each.broker_microseconds[-rounds:]).median:.1f}",
                f"{peak:,.0f}" if peak else "in the broker",
                f"{ratio:.2f}" if side.target else "",
                at_least(ratio, side.target) if side.target else "",
            ]
        )
    print_table(_HEADING, rows)
    print_table(["Side", "Guarantee"], [[each.side.title, each.side.guarantee] for each in contestants])
