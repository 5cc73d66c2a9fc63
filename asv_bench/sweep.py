"""Time random jobs, and list those furthest from a plain copy and those that a peer wins."""

import argparse
import itertools
import statistics
import sys

import draws
import numpy as np
import peers
from measure import measure
from peers.with_numpy import NumPy

DRAWS_PER_SEED = 1_000_000
NOISE = 1.05


def line(row):
    return f"{row.name:>8} {row.nbytes / 1e6:9.4f} MB {row}  {row.job}"


def random_jobs(numbers, options):
    for draw in map(draws.Draw, numbers):
        wanted = options.min_bytes <= draw.nbytes <= options.max_bytes and draw.op in options.ops
        if wanted or options.only:

            def make_out(like, draw=draw):
                return draw.array(like.shape, like.dtype, writable=True)

            yield draw.number, draw.job(), make_out if draw.with_out else None


def large_permutations(numbers):
    for number in numbers:
        yield number, draws.large_permutation(number), (lambda like: like[::-1].copy()) if number // 5 % 2 else None


def report(rows, top):
    print("\nGeometric means")
    by_op = {}
    for row in rows:
        by_op.setdefault(row.job.partition("(")[0], []).append(row)
    for op, group in [*sorted(by_op.items()), ("all", rows)]:
        cost = statistics.geometric_mean(row.cost for row in group)
        speedup = statistics.geometric_mean(row.speedup for row in group)
        print(f"{op:>22} {len(group):4} draws {speedup:6.2f}× the best peer {cost:6.1f} copies")
    print("\nFurthest from a plain copy", *map(line, sorted(rows, key=lambda row: -row.cost)[:top]), sep="\n")
    lost = sorted((row for row in rows if row.speedup * NOISE < 1), key=lambda row: row.speedup)
    print(f"\nA peer wins {len(lost)} of {len(rows)} by more than {NOISE - 1:.0%}", *map(line, lost), sep="\n")


@np.errstate(over="ignore")
def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--draws", type=int, help="how many jobs; 500, or 20 with --hptt")
    parser.add_argument("--seed", type=int, default=0, help="another seed gives other draws")
    parser.add_argument("--min-bytes", type=float, default=draws.SMALLEST, help="roughly the smallest array")
    parser.add_argument("--max-bytes", type=float, default=50e6, help=f"the largest, up to {draws.LARGEST:.0e}")
    parser.add_argument("--ops", nargs="+", choices=draws.MAKERS, default=draws.MAKERS, metavar="OP")
    parser.add_argument("--only", nargs="+", type=int, metavar="DRAW", help="repeat the draws with these numbers")
    parser.add_argument("--hptt", action="store_true", help="permutations of 200 MB, beside every installed peer")
    parser.add_argument("--seconds", type=float, default=0.02, help="how long to time each call")
    parser.add_argument("--top", type=int, default=20, help="how many of the furthest to list")
    parser.add_argument("--verbose", action="store_true", help="print every draw")
    options = parser.parse_args()
    if max(options.min_bytes, draws.SMALLEST) >= min(options.max_bytes, draws.LARGEST):
        parser.error(f"the range of sizes must overlap {draws.SMALLEST} to {draws.LARGEST:.0e} bytes")

    numbers = options.only or itertools.count(options.seed * DRAWS_PER_SEED)
    count = len(options.only or ()) or options.draws or (20 if options.hptt else 500)
    jobs = large_permutations(numbers) if options.hptt else random_jobs(numbers, options)
    rivals = peers.installed() if options.hptt else {"NumPy": NumPy()}
    rows = []
    for number, job, make_out in itertools.islice(jobs, count):
        if sys.stderr.isatty():
            print(f"{len(rows)}/{count}", end="\r", file=sys.stderr)
        try:
            rows.append(measure(number, job, make_out, rivals, 0.6 if options.hptt else options.seconds))
        except Exception as error:
            error.add_note(f"in draw {number}: {job}")
            raise
        if options.verbose or options.only or options.hptt:
            print(line(rows[-1]), flush=True)
    if not options.only:
        report(rows, options.top)


if __name__ == "__main__":
    main()
