"""Time stridekit beside the libraries that are installed, on the cases that asv uses."""

import argparse
import itertools
import statistics

import chart
import cpuinfo
import numpy as np
import peers
from benchmarks import cases
from benchmarks.timing import RHYTHMS, best_times, single_times
from measure import Row, identical, measure, use_one_core
from peers.with_numpy import NumPy

import stridekit as sk
import stridekit.numpy

UNCHARTED = ("small", "drawn")


def op_rows(group, names, rivals, with_out, single_calls):
    seconds = 0.02 if group == "small" else 0.1
    for name in names:
        job = cases.GROUPS[group][name]()
        yield measure(name, job, np.empty_like if with_out else None, rivals, seconds, single_calls)


def numpy_rows(names, side, single_calls):
    for name in names:
        job = cases.NUMPY_FUNCTIONS[name](side)
        calls = {"stridekit": job.bind(stridekit.numpy), "NumPy": job.bind(np)}
        if name not in ("copyto", "put_along_axis") and not identical(*(call() for call in calls.values())):
            raise AssertionError(f"wrong result for {job}")
        yield Row(name, single_times(calls) if single_calls else best_times(calls, 0.06))


def mid_size_rows(names, rhythm):
    for name, kilobytes in itertools.product(names, (100, 300, 1000, 3000, 10_000)):
        job = cases.FAMILIES[name](kilobytes)
        yield Row(f"{name}, {kilobytes} KB", {"stridekit": rhythm(job.bind()), "NumPy": rhythm(job.bind(NumPy()))})


def sections(words, rivals, single_calls):
    """(group, variant, rows) for the cases that the words choose. Rows are timed as they are read."""

    def chosen(group, names):
        return [name for name in names if not words or any(word == group or word in name for word in words)]

    for group, result in itertools.product(cases.GROUPS, ("new", "out")):
        yield group, result, op_rows(group, chosen(group, cases.GROUPS[group]), rivals, result == "out", single_calls)
    for size, side in cases.SIDES.items():
        yield "numpy", size, numpy_rows(chosen("numpy", cases.NUMPY_FUNCTIONS), side, single_calls)
    for name, rhythm in RHYTHMS.items():
        yield "mid-size", name, mid_size_rows(chosen("mid-size", cases.FAMILIES), rhythm)


def summarise(results):
    print("\n| group | cases | over the best peer | over NumPy | worst case |\n| --- | --- | --- | --- | --- |")
    for (group, variant), rows in results.items():
        best = statistics.geometric_mean(row.speedup for row in rows)
        numpy = statistics.geometric_mean(row.times["NumPy"] / row.times["stridekit"] for row in rows)
        worst = min(rows, key=lambda row: row.speedup)
        print(
            f"| {group}, {variant} | {len(rows)} | {best:.2f}× | {numpy:.2f}× "
            f"| {worst.speedup:.2f}× {worst.rival} ({worst.name}) |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "words", nargs="*", help=f"part of a name, or a group: {', '.join(cases.GROUPS)}, numpy, mid-size"
    )
    parser.add_argument("--one-thread", action="store_true", help="hold every library to one core")
    parser.add_argument(
        "--single-calls", action="store_true", help="time each call alone: cold caches, a new plan, sleeping threads"
    )
    parser.add_argument("--chart", metavar="FILE", help="draw the large cases there, as .svg or .png")
    options = parser.parse_args()
    if options.one_thread:
        use_one_core()
    rivals = peers.installed()
    machine = f"{cpuinfo.get_cpu_info().get('brand_raw', 'Unknown CPU')}, threads: {sk.get_num_threads()}"
    print(f"{machine}\nPeers: {peers.versions(rivals)}")

    results = {}
    for group, variant, rows in sections(options.words, rivals, options.single_calls):
        for row in rows:
            results.setdefault((group, variant), []).append(row)
            print(f"{f'{group}, {variant}':23}{row.name:28}{row}", flush=True)
    if not results:
        parser.error(f"no case matches {' '.join(options.words)}")
    summarise(results)
    large = {group: rows for (group, result), rows in results.items() if result == "new" and group not in UNCHARTED}
    if options.chart and large:
        chart.draw(large, f"{machine}\n{peers.versions(rivals)}", options.chart)
        print(f"\nThe chart is in {options.chart}")


if __name__ == "__main__":
    main()
