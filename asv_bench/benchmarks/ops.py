"""Every op, small and large."""

import contextlib
import functools
import operator

import numpy as np

import stridekit as sk
import stridekit.numpy

from . import cases
from .jobs import sample, shuffled
from .timing import RHYTHMS


class Small:
    jobs = cases.SMALL
    params = (list(jobs), ["new", "out"])
    param_names = ("case", "result")

    def setup(self, case, result):
        job = self.jobs[case]()
        made = job.bind()() if result == "out" else None
        self.call = job.bind(out=made.values if isinstance(made, sk.QuantizedArray) else made)

    def time_op(self, case, result):
        self.call()


class Large(Small):
    jobs = cases.LARGE
    params = (list(jobs), ["new", "out"])


class Drawn(Small):
    jobs = cases.DRAWN
    params = (list(jobs), ["new", "out"])
    unit = "seconds"

    def track_single_call(self, case: str, result: str) -> float:
        return RHYTHMS["single calls"](self.call)


class Assignments:
    params = (list(cases.ASSIGNMENTS),)
    param_names = ("case",)

    def setup(self, case):
        self.call = cases.ASSIGNMENTS[case]().bind()

    def time_assign(self, case):
        self.call()


class LargeMemory:
    params = (list(cases.LARGE),)
    param_names = ("case",)

    def setup(self, case):
        self.call = cases.LARGE[case]().bind()

    def peakmem_op(self, case):
        self.call()


class Plans:
    params = ([8, 1500], ["new", "out"])
    param_names = ("side", "result")

    def setup(self, side, result):
        self.plan, self.x = cases.planned_reorder(side)
        self.out = self.plan(self.x) if result == "out" else None

    def time_reorder(self, side, result):
        self.plan(self.x, out=self.out)


class Factories:
    params = ([12, 3000],)
    param_names = ("side",)

    def setup(self, side):
        self.x = sample((side, side))

    def time_empty(self, side):
        sk.empty((side, side))

    def time_empty_like(self, side):
        sk.empty_like(self.x)

    def time_empty_strided(self, side):
        sk.empty_strided((side, side), (1, side))

    def time_empty_affine_quantized(self, side):
        sk.empty_affine_quantized((side, side), scale=0.5)

    def time_add(self, side):
        sk.add(self.x, self.x)


class NumPyFunctions:
    params = (list(cases.NUMPY_FUNCTIONS), list(cases.SIDES))
    param_names = ("function", "size")

    def setup(self, function, size):
        self.call = cases.NUMPY_FUNCTIONS[function](cases.SIDES[size]).bind(stridekit.numpy)

    def time_function(self, function, size):
        self.call()


class Accelerated:
    """NumPy's own methods and keys. Small calls only pay for the hooks."""

    calls = {  # noqa: RUF012
        "copy": lambda x, rows: x.T.copy(),
        "astype": lambda x, rows: x.astype("float16"),
        "x[rows]": lambda x, rows: x[rows],
        "x[:, rows] = x": lambda x, rows: operator.setitem(np.empty_like(x), np.s_[:, rows], x),
    }
    params = (list(calls), list(cases.SIDES))
    param_names = ("call", "size")

    def setup(self, call, size):
        side = cases.SIDES[size]
        self.call = functools.partial(self.calls[call], sample((side, side)), shuffled((side,)))
        self.blocks = contextlib.ExitStack()
        self.blocks.enter_context(sk.accelerate())

    def teardown(self, call, size):
        self.blocks.close()

    def time_call(self, call, size):
        self.call()


def timeraw_import():
    return "import stridekit", "import numpy"
