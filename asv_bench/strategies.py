"""Time every legal strategy of drawn jobs on one thread, and list the jobs where the planner's pick was slow.

The first pick is by estimates. The later one is what holds the job after it has been repeated for a while.
With --fit, also find the costs under which the planner would have picked best, for `_engine/plan/machine.pxd`.
"""

import argparse
import copy
import math
import pprint
import statistics
import timeit
from typing import NamedTuple

import numpy as np
from benchmarks import families

import stridekit as sk
from stridekit import _explain
from stridekit._engine import control

SLOW = 1.15
HOPELESS = 4  # A strategy whose estimate is this many times the best is not timed.
CYCLE = 0.25e-9  # Costs count cycles of about this length, so that the thresholds for threads keep their meaning.
REPEATS, REPEAT_SECONDS = 200, 0.2  # At least, before the later pick is read.
FINALISTS, FINAL_ROUNDS = 4, 9
UNFITTED, SHARES = ("candidate",), ("overlap", "hidden_share")


class Trial(NamedTuple):
    name: str
    call: object
    times: dict  # By strategy.
    later_pick: object
    finals: dict  # The picks and the quickest few, timed afresh, since the best of many noisy times is too good.

    def estimates(self, machine):
        """For the call's longest job."""
        return _explain.explained(self.call, machine).strategies

    def first_pick(self, machine):
        estimates = self.estimates(machine)
        return min(estimates, key=estimates.get)

    def regret(self, pick):
        """How many times as long as the best strategy it takes; one that was not timed counts as the worst."""
        times = self.finals if pick in self.finals else self.times
        return times.get(pick, max(times.values())) / min(times.values())


def time_of(call, strategy, number):
    _explain.force(strategy)
    seconds = min(timeit.repeat(call, number=number, repeat=3)) / number
    _explain.force(None)
    return seconds


def timed(call, strategies, rounds, number):
    """The best time of each. They take turns, so that a slow spell of the machine hits them all."""
    times = dict.fromkeys(strategies, math.inf)
    for _ in range(rounds):
        for strategy in times:
            if not 1.7 * min(times.values()) < times[strategy] < math.inf:
                times[strategy] = min(times[strategy], time_of(call, strategy, number))
    return times


def timed_in_final(call, strategies, number):
    """The median of each one's times, as shares of its round's."""
    rounds = np.array([[time_of(call, strategy, number) for strategy in strategies] for _ in range(FINAL_ROUNDS)])
    return dict(zip(strategies, np.median(rounds / rounds.sum(1, keepdims=True), 0), strict=True))


def trial(name, job, rounds):
    call = job.bind()
    timeit.timeit(call, number=max(REPEATS, int(REPEAT_SECONDS / timeit.timeit(call, number=1))))
    estimates = _explain.explained(call, control.current_machine()).strategies
    if not estimates:
        return None
    jobs = _explain.explained(call, None).jobs
    later_pick = next((job.strategy for job in jobs if job.strategies == estimates), None)
    hopeful = [strategy for strategy, cycles in estimates.items() if cycles <= HOPELESS * min(estimates.values())]
    number = math.ceil(1e-4 / timeit.timeit(call, number=1))
    times = timed(call, hopeful, rounds, number)
    finalists = dict.fromkeys(
        [*sorted(times, key=times.get)[:FINALISTS], min(estimates, key=estimates.get), later_pick]
    )
    return Trial(f"{name}: {job}", call, times, later_pick, timed_in_final(call, list(finalists), number))


def report(title, trials, picks):
    regrets = [each.regret(pick) for each, pick in zip(trials, picks, strict=True)]
    for each, pick, regret in zip(trials, picks, regrets, strict=True):
        if regret > SLOW:
            best = min(each.finals, key=each.finals.get)
            print(f"{regret:5.2f}× {each.name}\n       picked {pick}\n       best   {best}")
    within = sum(regret <= SLOW for regret in regrets)
    print(f"The {title} pick is within {SLOW - 1:.0%} of the best on {within} of {len(regrets)} jobs, ", end="")
    print(f"and takes {statistics.geometric_mean(regrets):.3f} times as long (geometric mean).\n")


def loss(trials, machine, start):
    """The regret, made smooth by sharing the pick among close estimates, and a little for estimates that are off.

    Costs are also held near those at the `start`, so that they keep their meaning on CPUs that were not timed.
    """
    moved = np.log(np.hstack([*machine["costs"].values()]) / np.hstack([*start["costs"].values()]))
    total = 4e-4 * len(trials) * np.square(moved).sum()
    for each in trials:
        estimates = each.estimates(machine)
        pairs = np.log([(estimates[key] * CYCLE, time) for key, time in each.times.items() if key in estimates])
        weights = np.exp((pairs[:, 0].min() - pairs[:, 0]) / 0.04)
        errors = pairs[:, 0] - pairs[:, 1]
        total += np.average(pairs[:, 1] - pairs[:, 1].min(), weights=weights)
        total += 0.2 * errors.var() + 0.05 * errors.mean() ** 2
    return total / len(trials)


def fitted(trials, machine):
    """Coordinate descent, in ever smaller steps."""
    costs = machine["costs"]
    knobs = [(name, place) for name in costs if name not in UNFITTED for place in range(np.size(costs[name]))]
    start, least = machine, loss(trials, machine, machine)
    for factor in (1.8, 1.4, 1.15):
        for name, place in knobs:
            for change in (factor, 1 / factor):
                while (value := loss(trials, other := scaled(machine, name, place, change), start)) < least - 2e-5:
                    machine, least = other, value
    return machine


def scaled(machine, name, place, factor):
    machine = copy.deepcopy(machine)
    costs = machine["costs"]
    holder, key = (costs[name], place) if isinstance(costs[name], list) else (costs, name)
    holder[key] = min(float(f"{holder[key] * factor:.2g}"), 1 if name in SHARES else math.inf)
    return machine


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=f"of {', '.join(families.FAMILIES)}")
    parser.add_argument("--each", type=int, default=8, help="jobs of each family")
    parser.add_argument("--min-bytes", type=float, default=1e5)
    parser.add_argument("--max-bytes", type=float, default=6e7)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=4, help="how often each strategy is timed")
    parser.add_argument("--fit", action="store_true")
    options = parser.parse_args()
    sk.set_num_threads(1)
    jobs = families.drawn(options.seed, options.each, options.min_bytes, options.max_bytes, options.families)
    trials = [each for name, job in jobs if (each := trial(name, job, options.rounds))]
    report("first", trials, [each.first_pick(control.current_machine()) for each in trials])
    report("later", trials, [each.later_pick for each in trials])
    if options.fit:
        machine = fitted(trials, control.current_machine())
        pprint.pp(machine["costs"])
        report("fitted", trials, [each.first_pick(machine) for each in trials])


if __name__ == "__main__":
    main()
