"""Time drawn jobs beside the installed peers, and list those furthest from a plain copy and those that a peer wins."""

import argparse
import itertools
import statistics
import sys

import numpy as np
import peers
from benchmarks import families
from measure import measure, use_one_core

import stridekit as sk

DRAWS_PER_SEED = 1_000_000
NOISE = 1.05
SMALLEST_BYTES = 1e4


def line(row):
    return f"{row.name:>8} {row.nbytes / 1e6:9.4f} MB {row}  {row.job}"


def family_jobs(numbers, options):
    """Yield each draw's number, family and job. The number and the range of sizes decide the job."""
    names = list(families.FAMILIES)
    for number in numbers:
        family = names[number % len(names)]
        if family in options.families or options.only:
            [(_, job)] = families.drawn(number, 1, options.min_bytes, options.max_bytes, [family])
            yield number, family, job


def contiguous_like(array):
    return np.empty(array.shape, array.dtype)


def means(rows):
    if not rows:
        return ""
    cost = statistics.geometric_mean(row.cost for row in rows)
    speedup = statistics.geometric_mean(row.speedup for row in rows)
    return f"{len(rows):4} draws {speedup:6.2f}× {cost:6.1f} copies"


def report(groups, top):
    """`groups` holds, by family, the rows with new results and those with `out`."""
    print(f"\nGeometric means, over the best peer of each draw\n{'':25}{'new result':35}{'out=':32}most often best")
    everything = [[row for group in groups.values() for row in group[with_out]] for with_out in (False, True)]
    for name, (new, out) in [*sorted(groups.items()), ("all", everything)]:
        print(f"{name:>22} {means(new):34} {means(out):34}{statistics.mode(row.rival for row in new + out)}")
    rows = everything[0] + everything[1]
    print("\nFurthest from a plain copy", *map(line, sorted(rows, key=lambda row: -row.cost)[:top]), sep="\n")
    lost = sorted((row for row in rows if row.speedup * NOISE < 1), key=lambda row: row.speedup)
    print(f"\nA peer wins {len(lost)} of {len(rows)} by more than {NOISE - 1:.0%}", *map(line, lost), sep="\n")


@np.errstate(over="ignore")
def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    names = list(families.FAMILIES)
    add("--draws", type=int, default=300, help="how many jobs")
    add("--seed", type=int, default=0, help="another seed gives other draws")
    add("--min-bytes", type=float, default=1e5, help=f"roughly the smallest array, from {SMALLEST_BYTES:.0e}")
    add("--max-bytes", type=float, default=50e6, help="roughly the largest array")
    add("--only", nargs="+", type=int, metavar="DRAW", help="repeat these draws; give the same sizes")
    add("--one-thread", action="store_true", help="hold every library to one core")
    add("--single-calls", action="store_true", help="time each call alone: cold caches, a new plan, sleeping threads")
    add("--families", nargs="+", choices=names, default=names, metavar="FAMILY", help="what users bring")
    add("--seconds", type=float, default=0.02, help="how long each tight loop runs")
    add("--top", type=int, default=20, help="how many of the furthest to list")
    add("--verbose", action="store_true", help="print every draw")
    options = parser.parse_args()
    if not SMALLEST_BYTES <= options.min_bytes < options.max_bytes:
        parser.error(f"--min-bytes must be at least {SMALLEST_BYTES:.0e}, and under --max-bytes")

    jobs = family_jobs(options.only or itertools.count(options.seed * DRAWS_PER_SEED), options)
    count = len(options.only or ()) or options.draws
    if options.one_thread:
        use_one_core()
    rivals = peers.installed()
    print(f"Threads: {sk.get_num_threads()}\nPeers: {peers.versions(rivals)}")

    groups = {}
    for done, (number, group, job) in enumerate(itertools.islice(jobs, count)):
        if sys.stderr.isatty():
            print(f"{done}/{count}", end="\r", file=sys.stderr)
        for make_out in (None, contiguous_like):
            try:
                row = measure(number, job, make_out, rivals, options.seconds, options.single_calls)
            except Exception as error:
                error.add_note(f"in draw {number}: {job}")
                raise
            groups.setdefault(group, ([], []))[make_out is not None].append(row)
            if options.verbose or options.only:
                print(line(row), flush=True)
    if not options.only:
        report(groups, options.top)


if __name__ == "__main__":
    main()
