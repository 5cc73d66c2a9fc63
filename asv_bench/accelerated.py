"""What `accelerate` gains on whole jobs in other libraries, and what it costs small calls.

python asv_bench/accelerated.py jobs [WORD]
python asv_bench/accelerated.py small
"""

import argparse
import statistics
import tempfile
import timeit

import numpy as np
from benchmarks.libraries import JOBS
from measure import identical

import stridekit as sk

SMALL_CALLS = """
v[3]; m[1, 2]; v[2:5]; m[:, 1]; v[rows]; v[mask]; m[:, rows]; big[5, 7]; big[rows]; big[:3, rows]
v[3] = 1; m[1, 2] = 1; m[1] = v; v[rows] = 0; big[0, :8] = v
v.copy(); v.astype("f4"); m.reshape(64); m.ravel(); m.T.ravel(); m.flatten(); v.take(rows); v.repeat(2); v.tobytes()
big.reshape(-1); big.ravel(); big.take(rows, 0); big.astype(float, copy=False); turned.reshape(1000, 10, 100)
np.asarray(v); np.asarray(big); np.asarray(big, dtype=float); np.asarray(1.5); np.array([1, 2, 3]); np.array(v)
np.asarray(3); v.take(rows, mode="clip"); m.repeat(2, axis=1); v.compress(mask); m.copy("F")
np.ascontiguousarray(big); np.concatenate([v, v]); np.stack([v, v]); np.where(mask, v, v); np.copyto(v, v)
v + v; np.empty(8); np.zeros(1000)
"""


def time_jobs(word, rounds=5):
    """The sides take turns. Each runs twice in its turn and the second counts, so memory is as a loop finds it."""
    gains = []
    print(f"{'':58}{'NumPy':>10}{'accelerate':>12}")
    for title, set_up in JOBS.items():
        if word not in title:
            continue
        with tempfile.TemporaryDirectory() as folder:
            run, plain, fast = set_up(folder), [], []
            if not identical(sk.accelerate()(run)(), run()):
                raise AssertionError(f"another result for {title}")
            for _ in range(rounds):
                plain.append(timeit.repeat(run, number=1, repeat=2)[1])
                with sk.accelerate():
                    fast.append(timeit.repeat(run, number=1, repeat=2)[1])
        plain, fast = statistics.median(plain), statistics.median(fast)
        gains.append(plain / fast)
        print(f"{title:58}{plain * 1e3:7.1f} ms{fast * 1e3:9.1f} ms{gains[-1]:7.2f}×", flush=True)
    print(f"geometric mean {statistics.geometric_mean(gains):.2f}×, least {min(gains):.2f}×")


def time_small_calls(rounds=120):
    v, m, big = np.ones(8), np.ones((8, 8)), np.ones((1000, 1000))
    names = {"np": np, "v": v, "m": m, "big": big, "turned": big.T, "rows": np.arange(3), "mask": v > 0}
    calls = [call.strip() for line in SMALL_CALLS.strip().splitlines() for call in line.split(";")]
    timers = {call: timeit.Timer(call, globals=names) for call in calls}

    def timed(call):
        return min(timers[call].repeat(2, 1000)) * 1e6  # Nanoseconds for each.

    before = {call: statistics.median(timed(call) for _ in range(rounds // 4)) for call in calls}
    pairs = {call: [] for call in calls}
    for _ in range(rounds):
        for call in calls:
            with sk.accelerate():
                during = timed(call)
            pairs[call].append((during, timed(call)))
    costs, lasting = [], []
    print(f"{'nanoseconds':32}{'before':>8}{'after':>8}{'during':>9}")
    for call, times in pairs.items():
        after = statistics.median(after for _, after in times)
        costs.append(statistics.median(during / after for during, after in times) - 1)
        lasting.append(after / before[call] - 1)
        print(f"{call:32}{before[call]:8.1f}{after:8.1f}{costs[-1]:+9.1%}")
    print(f"medians: {statistics.median(costs):+.1%} during, {statistics.median(lasting):+.1%} after")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=["jobs", "small"])
    parser.add_argument("word", nargs="?", default="", help="only the jobs with this in their title")
    options = parser.parse_args()
    time_jobs(options.word) if options.table == "jobs" else time_small_calls()
