"""The ways to run an op: on the numpy backend, and on each instruction set with its own and with tiny limits."""

import contextlib

import stridekit as sk
from stridekit import _explain
from stridekit._engine import control

PLANNED = {"small_bytes": 0, "small_run_bytes": 0, "planning_share": 1e9, "least_prefetched": 0}
THREADS = PLANNED | {"thread_cycles": 0, "wake_cycles": 0, "task_cycles": 1}
FAR = {f"{size}_bytes": 0 for size in ("shared", "far", "stream", "stream_tiles", "far_table")} | {"least_streamed": 8}
TINY = {"tile_bytes": 512, "traversal_tile_bytes": 2048, "least_shared_run": 8, "ample_run": 64}
FORCED = {"": {}, "+threads": THREADS | TINY, "+streams": THREADS | FAR | {"tile_bytes": 4096}}
ENGINES = ["numpy", *(isa + forced for isa in control.available_isas() for forced in FORCED)]


@contextlib.contextmanager
def running_on(engine):
    if engine == "numpy":
        with sk.use_backend(engine):
            yield
        return
    isa, plus, forced = engine.partition("+")
    isa_before, machine_before = control.current_isa(), control.current_machine()
    threads_before = sk.get_num_threads()
    control.use_isa(isa)
    control.use_machine(control.current_machine() | FORCED[plus + forced])
    sk.set_num_threads(3 if forced else threads_before)
    try:
        yield
    finally:
        control.use_isa(isa_before)
        control.use_machine(machine_before)
        sk.set_num_threads(threads_before)


def strategies_of(call):
    """All that are legal for any job of a call, on the present engine."""
    jobs = _explain.explained(call, control.current_machine()).jobs
    return list(dict.fromkeys(strategy for job in jobs for strategy in job.strategies))


@contextlib.contextmanager
def forcing(strategy):
    _explain.force(strategy)
    try:
        yield
    finally:
        _explain.force(None)
