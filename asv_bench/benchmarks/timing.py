"""Ways to time a call."""

import statistics
import time
import timeit

import numpy as np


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


def median_time(call, pause=0.0, calls=30):
    """The typical time of a call, which unlike the best one includes waking a thread."""
    return statistics.median(timeit.repeat(call, setup=lambda: pause and time.sleep(pause), number=1, repeat=calls))


RHYTHMS = {
    "tight loop": median_time,
    "1 ms apart": lambda call: median_time(call, pause=1e-3),
    "read at once": lambda call: median_time(lambda: call().view(np.uint8).max()),
}
