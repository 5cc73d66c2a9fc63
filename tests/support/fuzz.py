"""A long differential run: random calls of every op, on every engine, against the oracles.

python tests/support/fuzz.py --calls 1000000 --seed 1
"""

import argparse
import faulthandler
import multiprocessing
import os
import random
import sys
import traceback
import warnings

from calls import CALLS
from engines import ENGINES, running_on
from poison import poison_new_arrays
from sequences import check_sequence
from trials import check_call, check_strategies

PATIENCE = 120  # Seconds after which a call counts as hung.


def parsed_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--start", type=int, default=0, help="the number of the first call")
    parser.add_argument("--ops", nargs="+", choices=list(CALLS), default=list(CALLS), metavar="OP")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES)
    parser.add_argument("--big-share", type=float, default=0.01, help="the share of calls on up to about 1 MB")
    parser.add_argument(
        "--every",
        type=int,
        default=11,
        help="how seldom to try all strategies, or a sequence",
    )
    parser.add_argument("--failures", type=int, default=1, help="how many to report before stopping")
    parser.add_argument("--in-process", action="store_true", help="for a debugger; a crash then names no call")
    return parser.parse_args()


def op_and_engine(options, number):
    rounds, place = divmod(number, len(options.ops))
    return options.ops[place], random.Random(rounds).choice(options.engines)


def report(options, number):
    op, engine = op_and_engine(options, number)
    print(
        f"to repeat it: python tests/support/fuzz.py --seed {options.seed} --start {number} --calls 1 --ops {op} "
        f"--engines {engine} --big-share {options.big_share} --every {options.every}\n",
        flush=True,
    )


def stop_on_unraisable(unraisable):
    sys.__unraisablehook__(unraisable)
    os.abort()


def run(options, current):
    faulthandler.enable()
    poison_new_arrays()
    warnings.simplefilter("error")
    sys.unraisablehook = stop_on_unraisable
    failures = 0
    for number in range(options.start, options.start + options.calls):
        current.value = number
        op, engine = op_and_engine(options, number)
        try:
            check = check_strategies if engine != "numpy" and number % options.every == 0 else check_call
            with running_on(engine):
                check(op, options.seed << 40 | number, options.big_share)
                if number % options.every == 1:
                    check_sequence(op, options.seed << 40 | number, options.big_share)
        except Exception:
            traceback.print_exc(limit=-3)
            report(options, number)
            failures += 1
            if failures == options.failures:
                break
        if (number + 1) % 100_000 == 0:
            print(f"{number + 1 - options.start:,} calls", flush=True)
    print(f"{current.value + 1 - options.start:,} calls on {', '.join(options.engines)}: {failures} failed", flush=True)
    current.value = -1
    sys.exit(bool(failures))


def main():
    """The calls run in a child, so that one that crashes or hangs can still be named."""
    options, context = parsed_options(), multiprocessing.get_context("fork")
    current = context.RawValue("q", options.start)
    if options.in_process:
        run(options, current)
    child = context.Process(target=run, args=(options, current), daemon=True)
    child.start()
    seen = None
    while child.is_alive() and seen != current.value:
        seen = current.value
        child.join(PATIENCE)
    if current.value >= 0:
        print("a call hangs" if child.is_alive() else f"a call ended the process with status {child.exitcode}")
        report(options, current.value)
    child.kill()
    sys.exit(child.exitcode != 0)


if __name__ == "__main__":
    main()
