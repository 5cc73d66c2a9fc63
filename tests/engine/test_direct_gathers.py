"""Gathers by bands, by strips and by rows, on both sides of each limit, beside unreadable pages."""

import numpy as np
import pytest
from draws import fenced_region
from oracles import assert_same

import stridekit as sk
from stridekit import _explain
from stridekit._engine import control

WIDTHS = ["u1", "u2", "u4", "u8"]


def noise(shape, dtype):
    dtype = np.dtype(dtype)
    return np.frombuffer(np.random.default_rng(0).bytes(np.prod(shape) * dtype.itemsize), dtype).reshape(shape).copy()


def fenced(region, array):
    """A copy that ends where an unreadable page begins, if there is room for it."""
    room = fenced_region(region)
    if array.nbytes > room.size:
        return array
    copy = room[-array.nbytes :].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def indices(extent, shape, dtype="i8"):
    """They hold both ends of the range, and a few are negative if the dtype allows it."""
    index = np.random.default_rng(1).integers(0, extent, shape)
    index.flat[0], index.flat[-1] = extent - 1, 0
    if np.dtype(dtype).kind == "i":
        index.flat[5::37] -= extent
    return index.astype(dtype)


def first_kernel(op, *args):
    return _explain.explained(lambda: op(*args), control.current_machine(), 1).kernel


def check(op, x, dim, index, expected):
    """The result is right in a new array and in `out`, and a bad index leaves `out` as it was."""
    assert_same(op(x, dim, index), expected)
    out = fenced(1, np.zeros_like(expected, order="C"))
    assert_same(op(x, dim, index, out=out), expected)
    if x.shape[dim] <= np.iinfo(index.dtype).max:
        index = index.copy()
        index.flat[-1] = x.shape[dim]
        out[...] = 0
        for options in ({}, {"out": out}):
            with pytest.raises(IndexError, match=f"the value {x.shape[dim]}"):
                op(x, dim, index, **options)
        assert not out.any()


@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.parametrize(
    ("rows", "columns", "picks"),
    [
        (1100, 32, 32),
        (1101, 33, 47),
        (531, 95, 65),
        (16, 2047, 700),
        (17, 2048, 3000),
        (35, 40, 16384),
        (16, 40, 16385),
    ],
)
def test_columns_by_bands(rows, columns, picks, dtype, engine):
    x, index = fenced(0, noise((rows, columns), dtype)), indices(columns, picks)
    if engine != "numpy":
        assert (first_kernel(sk.index_select, x, 1, index) == "band pick") == (picks <= 16384)
    check(sk.index_select, x, 1, index, x[:, index])


@pytest.mark.parametrize("columns", [16384, 16385])
def test_the_longest_band(columns, engine):
    x, index = noise((19, columns), "u1"), indices(columns, 900)
    check(sk.index_select, x, 1, index, x[:, index])


@pytest.mark.parametrize("index_dtype", ["i8", ">i2", "u1"])
def test_bands_of_strided_arrays(index_dtype, engine):
    whole, index = fenced(0, noise((3, 70, 100), "u2")), indices(60, 180, index_dtype)[::-2]
    for x in (whole[..., 40:], whole[::-1, 5:, :60], whole[:, ::-1, :60], whole[:, ::3, :60], whole[..., :39:-1]):
        check(sk.index_select, x, 2, index, x.take(index, 2))
        wider = np.zeros((*x.shape[:2], 99), "u2")
        sk.index_select(x, 2, index, out=wider[..., 4:94])
        assert_same(wider, np.pad(x.take(index, 2), [(0, 0), (0, 0), (4, 5)]))
    pixels = noise((200, 60, 4), "u1")
    check(sk.index_select, pixels, 1, index, pixels[:, index])


@pytest.mark.parametrize("dtype", [*WIDTHS, "c16"])
@pytest.mark.parametrize(
    ("table_rows", "rows", "columns"),
    [(2000, 1001, 35), (300, 303, 261), (5, 3, 30001), (600, 9001, 131), (2, 1, 70001), (1, 1, 70001)],
)
def test_columns_by_strips(table_rows, rows, columns, dtype, engine):
    x, index = fenced(0, noise((table_rows, columns), dtype)), indices(table_rows, (rows, columns))
    if engine != "numpy" and x.nbytes > control.current_machine()["nearest_cache"]:
        assert first_kernel(sk.gather, x, 0, index) == "strip pick"
    check(sk.gather, x, 0, index, np.take_along_axis(x, index, 0))


@pytest.mark.parametrize("table_rows", [8192, 8193])
def test_the_tallest_strip(table_rows, engine):
    x, index = noise((table_rows, 19), "u4"), indices(table_rows, (5000, 19))
    check(sk.gather, x, 0, index, np.take_along_axis(x, index, 0))


@pytest.mark.parametrize("index_dtype", ["i8", "i4", "u1"])
def test_strips_of_strided_arrays(index_dtype, engine):
    whole, index = noise((2, 250, 300), "u4"), indices(250, (2, 200, 290), index_dtype)
    for x, picks in ((whole[:, ::-1, 10:], index), (whole[::-1, :, :280], index[:, ::-1, 5:285])):
        check(sk.gather, x, 1, picks, np.take_along_axis(x, picks, 1))


@pytest.mark.parametrize("dtype", ["u1", "u4", "S3", "S6", "c16"])
def test_every_remainder_of_a_row_of_picks(dtype, engine):
    x = fenced(0, noise((300, 70), dtype))
    for picks in range(7, 26):
        index = fenced(2, indices(70, (300, picks)))
        assert_same(sk.gather(x, 1, index), np.take_along_axis(x, index, 1))


@pytest.mark.parametrize(
    ("table_rows", "width", "picks"),
    [(90, 1, 40001), (5000, 3, 9001), (40000, 13, 5003), (70, 600, 701), (9, 20000, 30)],
)
def test_rows_of_a_table_on_the_first_call_and_on_later_ones(table_rows, width, picks, engine):
    x, index = fenced(0, noise((table_rows, width), "u2")), fenced(2, indices(table_rows, picks))
    expected = x[index]
    check(sk.index_select, x, 0, index, expected)
    for _ in range(70):
        assert np.array_equal(sk.index_select(x, 0, index), expected)


def test_a_job_that_repeats_gets_a_searched_plan_unless_its_direct_plan_is_final():
    def is_searched(op, shape, dim, index_shape, uses):
        x, index = np.empty(shape, "f4"), np.zeros(index_shape, "i8")
        return _explain.explained(lambda: op(x, dim, index), control.current_machine(), uses).strategy is not None

    for case in [(sk.index_select, (9000, 10), 1, 9), (sk.index_select, (9000, 10), 0, 9000)]:
        assert not is_searched(*case, 1) and is_searched(*case, 10_000)
    assert not is_searched(sk.index_select, (900, 300), 1, 200, 10_000)
    assert not is_searched(sk.gather, (2000, 2000), 0, (2000, 2000), 10_000)
