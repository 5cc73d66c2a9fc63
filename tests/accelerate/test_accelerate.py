"""`accelerate`: NumPy with it against NumPy without it."""

import contextlib
import gc
import operator
import pickle
import sys
import tempfile
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import numpy_calls
import pytest
from accelerated import accelerated_at_any_size, assert_unchanged
from hypothesis import given
from numpy._core.multiarray import get_handler_name
from numpy_calls import CALLS, ORDERS, Draws, outcome, seeded, seeds
from processes import forks, run

import stridekit as sk


def image():
    return np.random.default_rng(0).random((3, 300, 400), np.float32).transpose(1, 2, 0)


@pytest.mark.parametrize("name", CALLS)
@seeded
@given(seed=seeds, odd=...)
def test_functions_end_as_without_it(name, seed, odd: bool):
    assert_unchanged(getattr(np, name), lambda: CALLS[name](Draws(seed, odd)))


def astype(draw):
    arguments, keywords = numpy_calls.astype(draw)
    order = draw.either(draw.pick(ORDERS), ["c", None])
    return arguments, keywords | draw.some(order=order, casting=draw.casting(), subok=draw.either(False, [0, None]))


def reshape(draw):
    (array, shape), keywords = numpy_calls.reshape(draw)
    return (array, *shape) if type(shape) is list else (array, shape), keywords


METHOD_CALLS = dict.fromkeys(["copy", "flatten", "ravel", "tobytes"], numpy_calls.ravel)
METHOD_CALLS |= {"astype": astype, "reshape": reshape, "take": numpy_calls.take, "repeat": numpy_calls.repeat}


@pytest.mark.parametrize("name", METHOD_CALLS)
@seeded
@given(seed=seeds, odd=...)
def test_methods_end_as_without_it(name, seed, odd: bool):
    def call(array, *arguments, **keywords):
        result = getattr(array, name)(*arguments, **keywords)
        return np.frombuffer(result, "u1") if name == "tobytes" and array.dtype.char not in "gVO" else result

    assert_unchanged(call, lambda: METHOD_CALLS[name](Draws(seed, odd)))


def key_for(draw, shape, with_arrays):
    parts, dim, block = [], 0, draw.pick([[4], [4], [1], [2, 3], [3, 1, 2]])
    while dim < len(shape) and draw.between(0, 7):
        kind, extent = draw.between(0, 8 if with_arrays else 4), shape[dim]
        if kind == 0:
            parts.append(draw.pick([None, None, ...]) if all(part is not ... for part in parts) else None)
            dim += draw.between(0, 1) * (parts[-1] is ...)
            continue
        if kind == 1:
            parts.append(draw.integer(-extent, max(extent - 1, 0)))
        elif kind <= 4:
            parts.append(slice(draw.pick([None, None, 1, -2]), None, draw.either(draw.pick([1, 1, 2, -1]), [0])))
        elif kind <= 7:
            indices = draw.indices([draw.pick([each, each, each, 1]) for each in block], extent)
            parts.append(np.asarray(indices).tolist() if draw.between(0, 5) == 0 else indices)
        else:
            covered = draw.either(shape[dim : dim + draw.between(1, 4)], [[2], []])
            parts.append(draw.array(covered, "?", draw.rng.random(covered) < 0.6))
            dim += len(covered) - 1
        dim += 1
    return parts[0] if len(parts) == 1 and draw.between(0, 3) else tuple(parts)


@pytest.mark.parametrize("batch", range(4))
@seeded
@given(seed=seeds, odd=...)
def test_reads_end_as_without_it(batch, seed, odd: bool):
    def make():
        draw = Draws([seed, batch], odd)
        shape = draw.shape()
        return (draw.array(shape), key_for(draw, shape, True)), {}

    def read(array, key):
        result = array[key]
        return result, getattr(result, "base", None) is None

    assert_unchanged(operator.getitem, make)
    assert_unchanged(lambda *call: np.bool_(read(*call)[1]), make)


@pytest.mark.parametrize("batch", range(4))
@seeded
@given(seed=seeds, odd=...)
def test_writes_end_as_without_it(batch, seed, odd: bool):
    def make():
        draw = Draws([seed, batch], odd)
        shape = draw.shape()
        array, key = draw.out(shape), key_for(draw, shape, batch > 0)
        try:
            picked = list(np.empty(np.shape(array))[key].shape)
        except (IndexError, TypeError, ValueError, OverflowError, DeprecationWarning):
            picked = [2]
        picked = draw.pick([picked, picked, picked[1:], [1, *picked], [draw.pick([each, 1]) for each in picked]])
        value = draw.array(picked, draw.pick([None, None, "f8", "i2"]))
        value = draw.pick([value, value, value, 7, draw.either(2.5, [-1, 300, np.nan, 1e300, np.float64(1e10), "x"])])
        if draw.strays() and isinstance(array, np.ndarray):
            with contextlib.suppress(IndexError, TypeError, ValueError, OverflowError, DeprecationWarning):
                value = np.flip(array)[key]
        return (array, key, value), {}

    assert_unchanged(operator.setitem, make)


LARGE = """
x.copy(); x.astype("f8"); x.reshape(-1, 100); x.ravel(); x.flatten("F"); x.tobytes(); x.take(rows, 0); x.repeat(2, 1)
np.array(x); np.array([x, x]); np.asarray(x, "f8"); np.asanyarray(x, order="F"); np.ascontiguousarray(x)
np.asfortranarray(x); np.copy(x); np.astype(x, "f8"); np.reshape(x, -1); np.ravel(x); np.take(x, rows, axis=1)
np.concatenate([x[:1], x]); np.stack([x, x]); np.hstack([x, x]); np.vstack([x, x]); np.dstack([x, x])
np.column_stack([x, x]); np.tril(x); np.triu(x); np.tile(x, 2); np.tile(x[0], (300, 1)); np.roll(x, 1, 0)
np.pad(x, 1); np.repeat(x, 2); np.take_along_axis(x, picks, 1); np.copyto(y, x); setitem(y, np.s_[:, ::-1], x)
x[rows]; x[:, rows]; x[rows.tolist(), ::2]; x[np.ix_(rows, rows)]; x[mask]; x[mask[..., 0]]; x[0, :, 0][picks]
setitem(y, rows, x); setitem(y, mask, 1); setitem(y, np.s_[:, rows], x[:, :300]); np.put_along_axis(y, picks, x, 1)
np.where(mask, x, 0); np.compress(rows > 9, x, 0); x.compress(rows > 9, 0); np.copyto(y, x, where=mask)
np.putmask(y, mask, 2); np.choose(mask, [x, y]); np.nonzero(mask); mask.nonzero(); np.where(mask)
np.delete(x, [0, 7], 1)
np.insert(x, 3, 0, 1); setitem(y, mask[..., 0], [1, 2, 3]); setitem(y, ..., (1, 2, 3)); x[..., [2, 1, 0]]
np.ma.array(np.asarray(x), mask=mask).astype("f8").data; np.ma.array(x, mask=mask).filled(0)
"""
SMALL = """
x[0].copy(); x[5, 6]; x[::2]; x[rows[:3], :9]; x[:3, rows[:9]]; x.take([1], 1); np.asarray(x); y.reshape(-1); y.ravel()
x.astype("f4", copy=False); setitem(y, 0, x[0]); np.concatenate([x[0], x[1]]); x.astype(object)
x.view(np.recarray).copy(); y[:200].copy(); np.concatenate([y[:99], y[:99]])
"""


def calls_in(text):
    return [call.strip() for line in text.strip().splitlines() for call in line.split(";")]


def evaluated(call, names):
    result = eval(call, names)
    return np.frombuffer(result, "u1") if type(result) is bytes else names["y"] if result is None else result


def names_for_calls(folder=None):
    x, y = image(), np.zeros((300, 400, 3), "f4")
    if folder:
        folder = Path(tempfile.mkdtemp(dir=folder))  # Windows does not cut short a file that is mapped.
        x, y = (
            np.memmap(folder / "x", ">f4", "w+", shape=x.shape, order="F"),
            np.memmap(folder / "y", "f4", "w+", 0, y.shape),
        )
        x[...] = image()
    rows, picks = np.arange(300)[::-1] // 2, np.arange(360_000).reshape(x.shape) % 397
    return {"np": np, "setitem": operator.setitem, "x": x, "y": y, "rows": rows, "picks": picks, "mask": image() < 0.5}


@pytest.mark.parametrize("is_mapped", [False, True])
@pytest.mark.parametrize("call", calls_in(LARGE))
def test_each_kind_of_move_is_taken_until_it_ends(call, is_mapped, jobs, tmp_path):
    if is_mapped and call.startswith(("np.tril", "np.triu", "np.array([", "np.asfortran", "np.asanyarray")):
        is_mapped = False  # These leave a swapped or a Fortran array to NumPy.
    names = names_for_calls(is_mapped and tmp_path)
    counts = [sys.getrefcount(value) for value in names.values() if isinstance(value, np.ndarray)]
    with accelerated_at_any_size() as profile:
        facts = outcome(evaluated, (call, names), {})
    assert any(row.taken for row in profile)
    assert counts == [sys.getrefcount(value) for value in names.values() if isinstance(value, np.ndarray)]
    jobs.clear()
    assert facts == outcome(evaluated, (call, names_for_calls(is_mapped and tmp_path)), {})
    assert not jobs


@pytest.mark.parametrize("call", calls_in(SMALL))
def test_small_calls_plain_copies_views_and_subclasses_stay_with_numpy(call, jobs):
    names = names_for_calls()
    with sk.accelerate():
        eval(call, names)
    assert not jobs


def test_specialised_bytecode_follows_it_in_and_out(jobs):
    def loop(x, y):
        for _ in range(200):
            y[:] = np.array(x.copy())

    x, y = np.ones(1 << 16), np.ones(1 << 16)
    loop(x, y)
    with accelerated_at_any_size():
        loop(x, y)
    assert jobs.count("move") == 600
    loop(x, y)
    assert jobs.count("move") == 600


@pytest.mark.parametrize("name", ["asarray", "asanyarray", "ascontiguousarray", "asfortranarray"])
def test_an_array_is_its_own_result_only_where_numpy_says(name):
    dtypes = [
        np.dtype(float),
        np.dtype(">f8"),
        pickle.loads(pickle.dumps(np.dtype(float))),
        np.dtype("q"),
        np.dtype("S2"),
    ]
    for x in [np.ones(shape, dtype)[..., ::step] for shape in (4, (4, 4)) for step in (1, 2) for dtype in dtypes]:
        for wanted in [*dtypes, None, float, np.float64, np.int64, np.longlong, np.bytes_]:
            assert_unchanged(getattr(np, name), lambda x=x, wanted=wanted: ((x, wanted), {}))
        for keywords in [{}, {"order": "F"}, {"dtype": x.dtype}, {"copy": True}, {"other": x.dtype}]:
            assert_unchanged(getattr(np, name), lambda x=x, keywords=keywords: ((x,), keywords))
    assert_unchanged(getattr(np, name), lambda: ((np.array(1.0),), {}))


def test_astype_gives_its_array_back_only_where_numpy_says():
    dtypes = [np.dtype(float), np.dtype(">f8"), np.dtype(float, metadata={"a": 1}), np.dtype("q"), np.dtype("f4")]
    for x in [np.ones((4, 4), dtype)[:, ::step] for step in (1, 2) for dtype in dtypes]:
        for wanted in [*dtypes, None, float, np.float64, np.int64, np.longlong]:
            for keywords in [{"copy": False}, {"copy": True}, {"copy": False, "order": "F"}, {"subok": False}]:
                assert_unchanged(np.ndarray.astype, lambda call=((x, wanted), keywords): call)


def assert_small_call_unchanged(function, *arguments, **keywords):
    with sk.accelerate():
        facts = outcome(function, arguments, keywords)
    assert facts == outcome(function, arguments, keywords)


@pytest.mark.parametrize("method", [np.ndarray.take, np.ndarray.repeat])
@pytest.mark.parametrize("x", [np.arange(6.0).reshape(2, 3), np.array(5), np.ma.masked_equal([[1, 2], [3, 4]], 2)])
@pytest.mark.parametrize("picks", [1, -1, 7, [1, 0], np.array([1, 1, 0]), 1.5, None])
def test_a_small_take_or_repeat_goes_past_numpys_parser_unchanged(method, x, picks):
    assert_small_call_unchanged(method, x, picks)
    for axis in [0, 1, -1, 2, -3, None, True, 1.0, np.int8(1), 2**40, -(2**31), 2**70]:
        assert_small_call_unchanged(method, x, picks, axis)
        assert_small_call_unchanged(method, x, picks, axis=axis)
    for keywords in [{"mode": "clip"}, {"axis": 0, "mode": "wrap"}, {"other": 0}]:
        assert_small_call_unchanged(method, x, picks, **keywords)
    assert_small_call_unchanged(method, x, picks, 0, axis=0)
    assert_small_call_unchanged(method, x, axis=0, other=picks)
    assert_small_call_unchanged(method, x)


@pytest.mark.parametrize(
    "items", [[], [1, 2.5], [[1], [2, 3]], ["a", 1], [None], [2**70], [np.ones((2, 3), order="F")], [np.ma.ones(2)]]
)
def test_an_array_of_a_small_list_is_numpys(items):
    assert_small_call_unchanged(np.array, items)


@pytest.mark.parametrize("shape", [(6, 2, 2), (-1, 2, 2), (6, 1, -1), (24,), (-1, -1), (6, 2**70), (6, 5), (6, 0), ()])
@pytest.mark.parametrize("spread", [False, True])
def test_a_reshape_that_needs_no_copy_is_numpys_view(shape, spread):
    assert_unchanged(np.ndarray.reshape, lambda: ((np.ones((4, 6)).T, *(shape if spread else [shape])), {}))


def test_objects_stay_what_they_were():
    things = [np.array, np.asarray, np.concatenate, np.ndarray.copy, np.ndarray.__getitem__, np.ndarray]
    table, pickled = dict.fromkeys(things), pickle.dumps(things[:4])
    with sk.accelerate():
        now = [np.array, np.asarray, np.concatenate, np.ndarray.copy, np.ndarray.__getitem__, np.ndarray]
        assert all(map(operator.is_, now, things)) and all(thing in table for thing in now)
        assert pickle.dumps(now[:4]) == pickled


def test_other_libraries_arrays_still_get_their_calls():
    class Duck:
        def __array_function__(self, function, types, arguments, keywords):
            return function

    x = image()
    with sk.accelerate():
        assert np.concatenate([x, Duck()]) is np.concatenate
        assert np.concatenate([x, x], out=Duck()) is np.concatenate
        assert np.array(x, like=Duck()) is np.array
        assert np.copyto(x, Duck()) is np.copyto


def test_it_nests_and_ends_on_an_error(jobs):
    x = image()
    with pytest.raises(KeyError), sk.accelerate():
        with sk.accelerate():
            pass
        x.copy()
        raise KeyError
    x.copy()
    assert jobs.count("move") == 1


def test_what_was_made_under_it_works_afterwards(jobs):
    with sk.accelerate():
        kind = type("Kind", (np.ndarray,), {})
        bound, small, large = image().copy, np.arange(5), np.arange(1 << 20)
        assert np.arange(5).view(kind)[[1]].tolist() == [1]
    jobs.clear()
    assert np.array_equal(bound(), image()) and image().view(kind)[np.arange(300)].shape == (300, 400, 3)
    assert not jobs
    for array in (small, large):
        array.resize(1 << 21, refcheck=False)
        array.resize(4, refcheck=False)
        assert array.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("is_mapped", [False, True])
def test_results_own_their_data_and_nothing_else_holds_them(is_mapped, tmp_path):
    x = names_for_calls(is_mapped and tmp_path)["x"]
    gc.disable()
    try:
        with sk.accelerate():
            for make in (x.copy, x.flatten, lambda: x.astype("f8", "C"), lambda: x.take(np.arange(300), 0)):
                result = make()
                result.resize(7)
    finally:
        gc.enable()


def test_errors_have_no_frames_of_ours():
    x = image()
    with sk.accelerate(), pytest.raises(IndexError, match="out of bounds for axis 0 with size 300") as caught:
        x[np.arange(301)]
    assert len(traceback.extract_tb(caught.tb)) == 1 and caught.value.__context__ is None


def test_warnings_point_at_the_caller():
    x = np.full(1 << 16, 1e300)
    with sk.accelerate(), pytest.warns(RuntimeWarning, match="overflow encountered in cast") as caught:
        x.astype("f4")
    assert [warning.filename for warning in caught] == [__file__]


def test_every_threads_arrays_come_from_the_cache():
    def handler():
        return get_handler_name(np.empty(1 << 20))

    with ThreadPoolExecutor(1) as pool:
        pool.submit(handler).result()
        with sk.accelerate():
            assert handler() == pool.submit(handler).result() == "stridekit"
            address = np.ones(1 << 20).ctypes.data
            zeros = np.zeros(1 << 20)
            assert zeros.ctypes.data == address and not zeros.any()
            assert all(sk.empty(size).ctypes.data % 64 == 0 for size in range(1, 20))
        assert handler() == pool.submit(handler).result() == "default_allocator"


def test_many_arrays_of_any_size_keep_their_contents():
    rng, arrays = np.random.default_rng(0), {}
    with sk.accelerate():
        for number in range(3000):
            slot, size = rng.integers(200), rng.choice([1, 4096, 4080, 200_000, 1 << 18, 900_000])
            array = arrays.pop(slot, None)
            assert array is None or array[0] == slot
            if array is None or number % 2:
                array = (np.zeros if number % 3 else np.empty)(size, "u1")
                array[0] = slot
            else:
                array.resize(size, refcheck=False)
            arrays[slot] = array
    assert all(array[0] == slot for slot, array in arrays.items())


def test_threads_may_enter_and_leave_while_others_work():
    x, rows, done = image(), np.arange(300)[::-1], threading.Event()
    expected = x[rows].tobytes()

    def switch():
        while not done.wait(1e-4):
            with sk.accelerate():
                done.wait(1e-4)

    def work():
        return all(np.array(x[rows]).copy().tobytes() == expected and x[0, 0].copy().size for _ in range(40))

    with ThreadPoolExecutor(5) as pool:
        switches, workers = [pool.submit(switch) for _ in range(2)], [pool.submit(work) for _ in range(3)]
        try:
            assert all(worker.result() for worker in workers)
        finally:
            done.set()
    assert not any(each.exception() for each in switches) and get_handler_name() == "default_allocator"


def test_explain_still_runs_nothing_and_leaves_numpy_its_work():
    made = []

    class Lazy:
        def __array__(self, dtype=None, copy=None):
            made.append(x.copy())
            return made[-1]

    x, out = image(), np.zeros((300, 400, 3), "f4")
    with sk.accelerate():
        assert len(sk.explain(sk.copy, Lazy(), out=out).jobs) == 1
    assert np.array_equal(made[0], x) and not out.any()


def test_the_numpy_backend_stays_numpys(jobs):
    x = image()
    with accelerated_at_any_size(), sk.use_backend("numpy"):
        assert np.array_equal(sk.index_select(x, 0, [2, 1]), x[2:0:-1].copy())
    assert not jobs


def test_importing_does_not_turn_it_on_and_an_unknown_numpy_is_left_alone():
    script = """
        from numpy._core.multiarray import get_handler_name
        real, np.pad = np.pad, lambda *arguments: None
        try:
            sk.accelerate().__enter__()
        except RuntimeError as error:
            print(error)
        assert get_handler_name(x.T.copy()) == "default_allocator"
    """
    assert "np.pad has been replaced; nothing was changed" in run(script)


@forks
def test_a_process_may_fork_and_end_under_it():
    script = """
        class Late:
            def __del__(self, x=x, write=os.write):
                write(1, b"%d" % x.T.copy()[1, 0])
        late = Late()
        sk.accelerate().__enter__()
        x.T.copy()
        if not os.fork():
            os._exit(int(x.T.copy()[0, 1] != 2048))
        assert os.wait()[1] == 0
    """
    assert run(script) == "1"
