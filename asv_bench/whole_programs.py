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
TIMER = Path(__file__).with_name("timed_program.py")


class Run(NamedTuple):
    seconds: float  # This is the time after the script's imports.
    process_seconds: float  # This is the time from the start of the process to its end.
    peak_mib: float
    output: list[bytes]


def run(command: list[str]) -> Run:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    lines = process.stdout.read().splitlines()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return Run(float(lines[-1]), time.perf_counter() - start, usage.ru_maxrss / 1024, lines[:-1])


def median_run(runs: tuple[Run, ...]) -> Run:
    *figures, _ = zip(*runs, strict=True)
    return Run(*map(statistics.median, figures), runs[0].output)


def compare(program: Path, turns: int) -> tuple[Run, Run]:
    """Return the median runs with NumPy alone and with stridekit. Exit if any run prints something else."""
    commands = [[sys.executable, "-P", *launcher, str(TIMER), str(program)] for launcher in ([], ["-m", "stridekit"])]
    plain, ours = zip(*[[run(command) for command in commands] for _ in range(turns)], strict=True)
    for each in ours:
        if each.output != plain[0].output:
            sys.exit(f"{program.stem} printed {each.output}, but with NumPy alone {plain[0].output}")
    return median_run(plain), median_run(ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the programs to run; all if none")
    parser.add_argument("--turns", type=int, default=5, help="how often each side runs; the medians count")
    options = parser.parse_args()
    gains = []
    process_gains = []
    growths = []
    print("program       NumPy, s   ours, s    gain  with imports  NumPy, MiB  ours, MiB  growth")
    for program in PROGRAMS:
        if options.names and program.stem not in options.names:
            continue
        plain, ours = compare(program, options.turns)
        gains.append(plain.seconds / ours.seconds)
        process_gains.append(plain.process_seconds / ours.process_seconds)
        growths.append(ours.peak_mib / plain.peak_mib - 1)
        print(
            f"{program.stem:12}{plain.seconds:10.2f}{ours.seconds:10.2f}{gains[-1]:7.2f}×{process_gains[-1]:13.2f}×"
            f"{plain.peak_mib:12.0f}{ours.peak_mib:11.0f}{growths[-1]:+8.1%}"
        )
    print(
        f"gain {statistics.geometric_mean(gains):.2f}×, or {statistics.geometric_mean(process_gains):.2f}× with imports"
        f" (geometric means); peak memory {statistics.mean(growths):+.1%} on average"
    )


if __name__ == "__main__":
    main()
