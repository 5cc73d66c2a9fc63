"""Time each script of programs/ in a fresh process, with and without `python -m stridekit`, with its peak memory."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

PROGRAMS = sorted(Path(__file__).with_name("programs").glob("*.py"))


class Run(NamedTuple):
    seconds: float
    peak_mib: float
    output: bytes


def run(command: list[str]) -> Run:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return Run(time.perf_counter() - start, usage.ru_maxrss / 1024, output)


def median_run(runs: list[Run]) -> Run:
    seconds, peaks, outputs = zip(*runs, strict=True)
    return Run(statistics.median(seconds), statistics.median(peaks), outputs[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=5, help="how often each side runs; the medians count")
    turns = parser.parse_args().turns
    gains = []
    growths = []
    print(f"{'program':12}{'NumPy, s':>10}{'ours, s':>10}{'gain':>8}{'NumPy, MiB':>12}{'ours, MiB':>11}{'growth':>8}")
    for program in PROGRAMS:
        commands = [[sys.executable, "-P", *launcher, str(program)] for launcher in ([], ["-m", "stridekit"])]
        runs = [[run(command) for command in commands] for _ in range(turns)]
        plain, ours = (median_run(list(side)) for side in zip(*runs, strict=True))
        if plain.output != ours.output:
            sys.exit(f"{program.stem} printed {ours.output!r}, but with NumPy alone {plain.output!r}")
        gains.append(plain.seconds / ours.seconds)
        growths.append(ours.peak_mib / plain.peak_mib - 1)
        print(
            f"{program.stem:12}{plain.seconds:10.2f}{ours.seconds:10.2f}{gains[-1]:7.2f}×"
            f"{plain.peak_mib:12.0f}{ours.peak_mib:11.0f}{growths[-1]:+8.1%}"
        )
    print(f"gain {statistics.geometric_mean(gains):.2f}× (geometric mean); peak memory {statistics.mean(growths):+.1%}")


if __name__ == "__main__":
    main()
