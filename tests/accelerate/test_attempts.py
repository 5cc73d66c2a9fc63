"""What a program can notice of an attempt beside its result: exceptions, warnings and the GIL."""

import contextlib
import gc
import itertools
import signal
import sys
import threading
import time
import warnings

import ml_dtypes
import numpy as np
import pytest
from poison import PoisoningDriver

import stridekit as sk
import stridekit.numpy as snp
from stridekit.backends.cpu.primitives import KernelDriver

COUNT = 1 << 19  # Enough elements for every hook.
ERRORS = [TypeError, ValueError, IndexError, OverflowError, NotImplementedError, FloatingPointError]


@pytest.fixture(params=["accelerate", "stridekit.numpy"])
def module(request):
    with sk.accelerate() if request.param == "accelerate" else contextlib.nullcontext():
        yield np if request.param == "accelerate" else snp


class Once:
    """It raises the first time that it is used, in any way, and stands for 1 after that."""

    def __init__(self, kind):
        self.error = kind("from the program")
        self.uses = 0

    def __call__(self, *ignored):
        self.uses += 1
        if self.uses == 1:
            raise self.error
        return 1

    @contextlib.contextmanager
    def arrives(self):
        with pytest.raises(type(self.error)) as caught:
            yield
        assert caught.value is self.error and self.uses == 1

    def as_index(self):
        return type("Index", (), {"__index__": lambda _: self()})()

    def as_array(self):
        return type("Array", (), {"__array__": lambda *_, **__: np.array(self())})()


# Exceptions


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="it needs SIGALRM")
@pytest.mark.parametrize("kind", ERRORS)
def test_every_exception_of_a_signal_handler_arrives(kind, module):
    x = np.ones(COUNT, "f4")
    mask = x > 0
    once = Once(kind)
    previous = signal.signal(signal.SIGALRM, once)
    gc.disable()  # Python drops an exception that a handler raises during a finalizer.
    try:
        for delay in range(50, 1000, 50):
            once.uses = 0
            with once.arrives():
                signal.setitimer(signal.ITIMER_REAL, delay * 1e-6)
                while not once.uses:
                    module.where(mask, module.astype(x, "f2"), 0)
                    module.pad(x, 1, constant_values=2.5)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
        gc.enable()


@pytest.mark.parametrize("kind", ERRORS)
def test_an_exception_of_an_errstate_callback_arrives(kind, module):
    once = Once(kind)
    with once.arrives(), np.errstate(over="call", call=once):
        module.astype(np.full(COUNT, 1e300), "f4")


@pytest.mark.parametrize("kind", ERRORS)
def test_an_exception_of_a_warning_handler_arrives(kind, module):
    once = Once(kind)
    with once.arrives(), warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = once
        module.astype(np.full(COUNT, 1e300), "f4")


@pytest.mark.parametrize("kind", ERRORS)
@pytest.mark.parametrize(
    "call",
    [
        lambda np, x, once: np.pad(x, once.as_array()),
        lambda np, x, once: np.pad(x, 1, constant_values=once.as_array()),
        lambda np, x, once: x.repeat([once.as_array()]),
        lambda np, x, once: x[np.arange(len(x)), once.as_index() :],
        lambda np, x, once: x.__setitem__(slice(once.as_index(), None), x[1:].copy()),
        lambda np, x, once: sk.select_copy(x, once.as_index(), 0),
        lambda np, x, once: sk.flip(x, [once.as_index()]),
        lambda np, x, once: sk.index(x, slice(once.as_index())),
        lambda np, x, once: sk.index(x, once.as_array()),
        lambda np, x, once: sk.Layout("ab", a=once.as_index(), b=2),
        lambda np, x, once: sk.copy(once.as_array()),
        lambda np, x, once: sk.assign(x, 0, [once.as_array()] * 4),
    ],
)
def test_an_exception_of_an_argument_arrives(call, kind, module):
    once = Once(kind)
    with once.arrives():
        call(module, np.ones((COUNT // 4, 4), "f4"), once)


def test_an_error_that_is_being_handled_does_not_hide_numpys(module):
    try:
        raise ValueError
    except ValueError:
        with pytest.raises(IndexError, match="out of bounds for axis 0"):
            module.take(np.ones(5), np.full(COUNT, 7))


# Warnings

FLOATS = ["f2", "f4", "f8", ">f4", ml_dtypes.bfloat16, ml_dtypes.float8_e5m2]
DTYPES = ["?", "u1", "i4", "u8", *FLOATS, "c8"]
NUMBERS = [1e300, -1e39, 70000, 1e-50, np.nan, np.inf, 2**63, 1 + 2j, np.float64(1e300), np.complex64(1j), np.int64(-1)]
MODES = ["warn", "raise", "call", "ignore"]


def signalling_nan(dtype):
    dtype = np.dtype(dtype).newbyteorder("=")
    return (np.array([np.inf], dtype).view(f"u{dtype.itemsize}") + 1).view(dtype)


def reports_of(mode, call, *arguments):
    """The warnings, callbacks and error of a call, in order."""
    with warnings.catch_warnings(record=True) as reports:
        warnings.simplefilter("always")
        with np.errstate(
            all=mode, under=mode if mode == "call" else "ignore", call=lambda *fault: reports.append(fault)
        ):
            try:
                call(*arguments)
            except Exception as error:
                reports.append((type(error), str(error)))
    return [report if type(report) is tuple else (report.category, str(report.message)) for report in reports]


def assert_same_reports(call, *arguments):
    for mode in MODES:
        wanted = reports_of(mode, call, np, *arguments)
        assert reports_of(mode, call, snp, *arguments) == wanted, (mode, arguments)
        with sk.accelerate():
            assert reports_of(mode, call, np, *arguments) == wanted, (mode, arguments)


@pytest.fixture
def any_size(monkeypatch):
    monkeypatch.setattr("stridekit._accelerate.LEAST_BYTES", 0)
    for name in ("where", "put_along_axis"):
        monkeypatch.setattr(getattr(snp, name), "least_size", 0)


ROWS = np.arange(5000)
WITH_A_NUMBER = {
    "pad": lambda np, x, value: np.pad(x.reshape(50, -1), 1, constant_values=value),
    "where": lambda np, x, value: np.where(ROWS > 9, x, value),
    "where, first": lambda np, x, value: np.where(ROWS > 9, value, x.reshape(1, -1)),
    "where, bad shapes": lambda np, x, value: np.where(ROWS[1:] > 9, value, x),
    "rows": lambda np, x, value: x.__setitem__(ROWS, value),
    "bad rows": lambda np, x, value: x.__setitem__(ROWS + 1, value),
    "mask": lambda np, x, value: x.__setitem__(ROWS > 9, value),
    "put_along_axis": lambda np, x, value: np.put_along_axis(x, ROWS, value, 0),
}
WITH_AN_ARRAY = {
    "astype": lambda np, x, value: np.astype(value, x.dtype),
    "array": lambda np, x, value: np.array([value, value], x.dtype),
    "copyto": lambda np, x, value: np.copyto(x, value, "unsafe"),
    "concatenate": lambda np, x, value: np.concatenate([value, value], dtype=x.dtype, casting="unsafe"),
    "stack": lambda np, x, value: np.stack([value, x, value]),
    "slice": lambda np, x, value: x.__setitem__(..., value),
    **{name: WITH_A_NUMBER[name] for name in ("where", "rows", "bad rows", "put_along_axis")},
}


@pytest.mark.parametrize("name", WITH_A_NUMBER)
def test_numbers_warn_as_in_numpy(name, any_size):
    for dtype, value in itertools.product(DTYPES, [*NUMBERS, signalling_nan("f4")[0], signalling_nan("f8")[0]]):
        assert_same_reports(WITH_A_NUMBER[name], np.zeros(len(ROWS), dtype), value)


@pytest.mark.parametrize("source", [*FLOATS, "i4", "c16"])
@pytest.mark.parametrize("name", WITH_AN_ARRAY)
def test_arrays_warn_as_in_numpy(name, source, any_size):
    with np.errstate(all="ignore"):
        oddities = [np.array([number]).astype(source) for number in (1e300, 3.4e38, 70000, 1e-42, np.nan)]
    if source in FLOATS:
        oddities.append(signalling_nan(source))
    for dtype, oddity in itertools.product(DTYPES, oddities):
        value = np.ones(len(ROWS), source)
        value[77:78] = oddity
        assert_same_reports(WITH_AN_ARRAY[name], np.zeros(len(ROWS), dtype), value)


# The GIL


def lets_others_run(call, tries):
    """Whether another thread gets the GIL during a call. Python itself is told never to take it away."""
    turns = 0
    is_over = False

    def take_turns():
        nonlocal turns
        while not is_over:
            turns += 1
            time.sleep(1e-5)

    call()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    other = threading.Thread(target=take_turns)
    try:
        other.start()
        before = turns
        for _ in range(tries):
            call()
            if turns != before:
                return True
        return False
    finally:
        is_over = True
        other.join()
        sys.setswitchinterval(interval)


UNDER_THE_GIL = {
    "tobytes": lambda x: x.tobytes(),
    "repeat": lambda x: x.repeat(2, 0),
    "tile": lambda x: np.tile(x, 2),
    "many small joined": lambda x: np.concatenate(list(x)),
    "many small stacked": lambda x: np.array(list(x)),
    "byte strings": lambda x: x.view("S4").T.copy(),
    "byte strings by index": lambda x: x.view("S4")[:, [0, 5] * 100],
    "few wide elements": lambda x: x.reshape(100, -1).view(f"V{x.nbytes // 100}").copy(),
}
has_gil = pytest.mark.skipif(not getattr(sys, "_is_gil_enabled", lambda: True)(), reason="there is no GIL")


@has_gil
@pytest.mark.parametrize("name", UNDER_THE_GIL)
def test_the_gil_is_held_where_numpy_holds_it(name):
    x = np.ones((4000, 400), "f4")
    cpu = sk.get_backend("cpu")
    cpu.use_driver(KernelDriver(cpu))  # Poisoning would release the GIL.
    try:
        with sk.accelerate():
            assert not lets_others_run(lambda: UNDER_THE_GIL[name](x), 30)
            assert lets_others_run(x.T.copy, 10_000)
    finally:
        cpu.use_driver(PoisoningDriver(cpu))
