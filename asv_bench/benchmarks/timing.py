"""Ways to time a call."""

import functools
import statistics
import time
import timeit
from collections.abc import Callable

import numpy as np

import stridekit as sk
from stridekit._engine import control

BALLAST_BYTES = 128 << 20  # Reading this much pushes all else out of the caches.


def best_times(calls, seconds, rounds=2, rest=0.0):
    """The best time of each call, by name. They take turns, so that a slow spell of the machine hits them all.

    Each gets about `seconds` in all. `rest` lets the threads of one library stop spinning before the next runs.
    """
    best = dict.fromkeys(calls, float("inf"))
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(rest)
            timer, number, deadline = timeit.Timer(call), 1, time.perf_counter() + seconds / rounds
            while True:
                taken = timer.timeit(number)
                best[name] = min(best[name], taken / number)
                number *= 2 if taken < 2e-4 else 1
                if time.perf_counter() > deadline:
                    break
    return best


def single_times(calls: dict[str, Callable], rounds: int = 5, rest: float = 0.0) -> dict[str, float]:
    """The median time of each call, by name, when it is made once between other work, as in a program.

    The calls take turns, and `rest` is as for `best_times`.
    """
    times = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(rest)
            times[name].append(timeit.timeit(call, setup=do_other_work, number=1))
    return {name: statistics.median(taken) for name, taken in times.items()}


def do_other_work() -> None:
    """Leave stridekit with no plan to reuse, nothing in the caches, and its workers asleep."""
    ballast = _ballast()
    control.use_machine(control.current_machine())  # Plans that were kept before a machine is set no longer match.
    sk.copy(ballast[0], out=ballast[1])  # The workers take part in this, which clears the caches of their cores.
    ballast.max()  # This takes milliseconds on one thread, and meanwhile the workers fall asleep.


@functools.cache
def _ballast() -> np.ndarray:
    return np.ones((2, BALLAST_BYTES // 2), np.uint8)


def median_time(call, pause=0.0, calls=30):
    """The typical time of a call, which unlike the best one includes waking a thread."""
    return statistics.median(timeit.repeat(call, setup=lambda: pause and time.sleep(pause), number=1, repeat=calls))


RHYTHMS = {
    "tight loop": median_time,
    "1 ms apart": lambda call: median_time(call, pause=1e-3),
    "read at once": lambda call: median_time(lambda: call().view(np.uint8).max()),
    "single calls": lambda call: single_times({"call": call}, rounds=9)["call"],
}
