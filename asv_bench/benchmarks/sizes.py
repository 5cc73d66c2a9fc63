"""How time follows size: out of cache, and where waking a thread costs as much as the job."""

from .cases import FAMILIES
from .timing import RHYTHMS, best_times


class Tenfold:
    params = (list(FAMILIES),)
    param_names = ("family",)
    unit = "times as long"

    def track_ten_times_the_data(self, family):
        jobs = {kb: FAMILIES[family](kb) for kb in (60_000, 600_000)}
        times = best_times({kb: job.bind(out=job.bind()()) for kb, job in jobs.items()}, 0.2)
        return times[600_000] / times[60_000]


class MidSize:
    params = (list(FAMILIES), [100, 1000, 10_000], list(RHYTHMS))
    param_names = ("family", "kilobytes", "rhythm")
    unit = "seconds"

    def track_call(self, family, kilobytes, rhythm):
        return RHYTHMS[rhythm](FAMILIES[family](kilobytes).bind())
