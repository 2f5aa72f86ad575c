"""Run a range of seeds, or replay one trial."""

import argparse
import sys
from collections import Counter, defaultdict

from tests.simulation.trials import FOLLOW_UPS, Trial, play


def arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("last", type=int, nargs="?", help="the last seed, if there are several")
    parser.add_argument("--kills", default="30", help='trials a seed, or "all": each point and follow-up')
    parser.add_argument("--kill", metavar="POINT", help="replay only the trial with this kill")
    parser.add_argument("--then", choices=FOLLOW_UPS, default="restart", help="what follows that kill")
    parser.add_argument("--again", type=int, metavar="N", help="kill the restart too, at its Nth point")
    parser.add_argument("--keep", metavar="FOLDER", help="with one seed: copy the last trial's files here")
    return parser.parse_args()


def summarise(results):
    by_kind = defaultdict(list)
    for result in results:
        for failure in result.failures:
            by_kind[failure.kind].append(failure)
    for kind, failures in sorted(by_kind.items()):
        seeds = sorted({failure.seed for failure in failures})
        after = Counter(failure.trial.then if failure.trial.kill else "no kill" for failure in failures)
        print(f"\n{kind}: {len(failures)} trials of {len(seeds)} seeds")
        print("  seeds:", *seeds[:30], "..." * (len(seeds) > 30))
        print("  after:", ", ".join(f"{name} {count}" for name, count in after.most_common()))
        print(f"  {failures[0]}")
    kills, failed = sum(result.kills for result in results), sum(bool(result.failures) for result in results)
    print(f"\n{len(results)} scenarios, {kills} kills, {failed} scenarios failed")
    return failed


def main():
    given = arguments()
    only = Trial(given.kill, given.then, given.again) if given.kill else None
    kills = None if given.kills == "all" else int(given.kills)
    seeds = range(given.first, (given.first if given.last is None else given.last) + 1)
    results = [play(seed, kills, only, given.keep) for seed in seeds]
    if len(results) == 1:
        print(results[0])
    if len(results) == 1 and (only or kills == 0):
        for number, ending in enumerate(results[0].last_runs, 1):
            print(f"run {number}: {ending}")
    if only and not results[0].kills:
        sys.exit(f"The run never came to {only.kill!r}.")
    sys.exit(1 if summarise(results) else 0)


if __name__ == "__main__":
    main()
