"""Ufuncs, reductions and sorts under `accelerate` have the bits, strides, warnings and errors of plain NumPy."""

import contextlib
import os
import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import pytest
from accelerated import accelerated_at_any_size, assert_unchanged
from arithmetic_calls import FUNCTIONS, Numbers, elementwise
from engines import running_on
from numpy._core._multiarray_umath import __cpu_dispatch__, __cpu_features__
from stridekit._accelerate.loops import UFUNCS

import stridekit as sk
from stridekit._engine import control

# ARITHMETIC_SEEDS=1000:3000 draws other calls, and more of them.
SEEDS = range(*map(int, os.environ.get("ARITHMETIC_SEEDS", "0:40").split(":")))


def hooks_reached(function, draw_call, seeds):
    """Checks one call for each seed, with tiny tiles on three threads for half of them."""
    reached = set()
    for seed in seeds:
        engine = running_on(control.current_isa() + "+threads") if seed % 2 else contextlib.nullcontext()
        with engine:
            try:
                reached |= assert_unchanged(function, lambda seed=seed: draw_call(Numbers(seed, seed % 5 == 0)))
            except AssertionError as error:
                error.add_note(f"The seed was {seed}.")
                raise
    return reached


@pytest.mark.parametrize("ufunc", sorted(UFUNCS, key=str), ids=lambda ufunc: ufunc.__name__)
def test_ufuncs_end_as_without_it(ufunc):
    seeds = [seed + 10_001 * sum(ufunc.__name__.encode()) for seed in SEEDS]
    assert ufunc.__name__ in hooks_reached(ufunc, lambda draw: elementwise(draw, ufunc), seeds)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_reductions_and_lanes_end_as_without_it(name):
    function, draw_call, hook = FUNCTIONS[name]
    factor = 15 if name == "reduce" else 2
    seeds = [seed + 10_001 * sum(name.encode()) for seed in range(factor * SEEDS.start, factor * SEEDS.stop)]
    assert hook in hooks_reached(function, draw_call, seeds)


@pytest.mark.parametrize("kept", ["AVX2", "baseline"])
def test_the_same_holds_with_numpys_narrower_loops(kept):
    wide = [name for name in __cpu_dispatch__ if kept == "baseline" or "512" in name or name == "X86_V4"]
    if not any(__cpu_features__[name] for name in wide):
        pytest.skip("NumPy uses no wider loops on this CPU")
    variables = {
        "NPY_DISABLE_CPU_FEATURES": " ".join(wide),
        "ARITHMETIC_SEEDS": f"{SEEDS.stop}:{SEEDS.stop + len(SEEDS)}",
    }
    command = [
        sys.executable,
        "-P",
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        __file__,
        "-k",
        "end_as_without_it",
    ]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def sensitive(*shape, dtype="f4"):
    return np.random.default_rng(0).normal(0, 100, shape).astype(dtype)


LARGE = {
    "x.T + y": "add",
    "photo * photo[0, 0]": "multiply",
    "photo.astype('u1') / 255": "divide",
    "np.exp(x / 100)": "exp",
    "np.add(x.T, 1, out=y, dtype='f8', casting='unsafe')": "add",
    "y.__isub__(x.T)": "subtract",
    "photo.max(-1)": "ufunc.reduce",
    "photo.sum(-1)": "ufunc.reduce",
    "photo.mean((0, 1))": "ufunc.reduce",
    "x.sum(dtype='f8')": "ufunc.reduce",
    "(photo > 0).any(-1)": "ufunc.reduce",
    "x.argmax(0)": "x.argmax",
    "x.cumsum(0)": "ufunc.accumulate",
    "np.sort(x, 0)": "x.sort",
    "np.argsort(x, 1)": "x.argsort",
    "np.median(x, 0)": "x.partition",
    "np.fft.rfft(x, axis=0)": "fft.rfft_n_even",
}


@pytest.mark.parametrize("threads", [2, 5])
@pytest.mark.parametrize("call", LARGE)
def test_large_calls_are_taken_by_default_and_need_no_more_memory(call, threads):
    def result_and_peak():
        names = {"np": np, "x": sensitive(1500, 1500), "y": sensitive(1500, 1500), "photo": sensitive(700, 900, 3)}
        tracemalloc.start()
        try:
            with np.errstate(invalid="ignore"):
                return eval(call, names), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    wanted, numpys_peak = result_and_peak()
    with running_on(control.current_isa()), sk.accelerate(profile=True) as profile:
        sk.set_num_threads(threads)
        result, peak = result_and_peak()
    assert LARGE[call] in [row.call for row in profile if row.taken]
    assert (result.dtype, result.strides, result.tobytes()) == (wanted.dtype, wanted.strides, wanted.tobytes())
    assert peak <= numpys_peak + (1 << 20)


@pytest.mark.parametrize("length", [8191, 8193, 100_003, 1_000_000])
@pytest.mark.parametrize("dtypes", [("f4", None), ("f8", None), ("f4", "f8"), ("f2", None), ("i2", "f4"), ("c8", None)])
@pytest.mark.parametrize("buffer", [8192, 1008])
def test_a_long_sum_keeps_numpys_order(length, dtypes, buffer):
    values = sensitive(2, length, dtype=dtypes[0])
    with np.errstate(over="ignore"):  # Leaving this block also restores the size of NumPy's buffer.
        np.setbufsize(buffer)
        for array, axis in [(values[0], None), (values, None), (values, 1), (values[:, ::-2], 1), (values.T, 0)]:
            assert_unchanged(np.sum, lambda call=((array, axis, dtypes[1]), {}): call)


def test_numpy_still_reuses_temporaries():
    x = sensitive(1500, 1500)
    peaks = []
    for block in (contextlib.nullcontext(), sk.accelerate()):
        with block:
            tracemalloc.start()
            np.sqrt(np.abs(x)).shape  # noqa: B018
            tracemalloc.reset_peak()
            result = (x * x + 1) * 2 - x
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[1] <= peaks[0] + result.nbytes // 10


@pytest.mark.parametrize("mode", ["warn", "raise", "call", "ignore"])
@pytest.mark.parametrize("call", ["1 / x.T", "np.sqrt(x - 1)", "(x + 3e38).sum(0)", "(x + 3e38).cumsum(1)", "y // y"])
def test_faults_on_any_thread_are_reported_once_as_in_numpy(call, mode):
    def reports():
        x = np.ones((700, 700), "f4")
        x[-1, -1] = 0
        with (
            warnings.catch_warnings(record=True) as seen,
            np.errstate(all=mode, call=lambda *fault: seen.append(fault)),
        ):
            warnings.simplefilter("always")
            try:
                eval(call, {"np": np, "x": x, "y": x.astype("i4")})
            except FloatingPointError as error:
                seen.append(str(error))
        return [(str(each.message), each.filename) if hasattr(each, "message") else each for each in seen]

    with running_on(control.current_isa() + "+threads"), accelerated_at_any_size():
        ours = reports()
    assert ours == reports() and bool(ours) == (mode != "ignore")


def test_other_arrays_keep_their_overrides():
    class Duck:
        def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
            return ufunc, method

    class Wrapped(np.ndarray):
        pass

    x = sensitive(900, 900).T
    with accelerated_at_any_size():
        assert np.add(x, Duck()) == np.add(x, x, out=Duck()) == (np.add, "__call__")
        assert np.add.reduce(x, out=Duck()) == (np.add, "reduce")
        assert type(x + x.view(Wrapped)) is type(x.view(Wrapped).sum(0)) is Wrapped


def test_the_methods_of_ufuncs_stay_equal_and_keep_their_hashes():
    methods = [np.add.reduce, np.add.accumulate]
    table = dict.fromkeys(methods)
    with sk.accelerate():
        assert [np.add.reduce, np.add.accumulate] == methods
        assert np.add.reduce in table and np.add.accumulate in table
