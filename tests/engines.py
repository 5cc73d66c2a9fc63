"""The ways to run an op: on the numpy backend, and on each instruction set with its own and with tiny limits."""

import contextlib

import stridekit as sk
from stridekit import _kernels

FORCED = {
    "": {},
    "+threads": {"thread_bytes": 0, "task_bytes": 256},
    "+streams": {"thread_bytes": 0, "stream_bytes": 0, "task_bytes": 4096},
}
ENGINES = ["numpy", *(isa + forced for isa in _kernels.available_isas() for forced in FORCED)]


@contextlib.contextmanager
def running_on(engine):
    if engine == "numpy":
        with sk.use_backend(engine):
            yield
        return
    isa, plus, forced = engine.partition("+")
    isa_before, threads_before = _kernels.current_isa(), sk.get_num_threads()
    limits_before = _kernels.tune(**FORCED[plus + forced])
    _kernels.use_isa(isa)
    sk.set_num_threads(3 if forced else threads_before)
    try:
        yield
    finally:
        _kernels.use_isa(isa_before)
        _kernels.tune(**limits_before)
        sk.set_num_threads(threads_before)
