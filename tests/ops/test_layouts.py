"""Tags, `Layout` and the `Reorder` plan."""

import gc
import itertools
import math
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracles
import pytest
from calls import any_tag
from draws import Draw
from hypothesis import given, settings
from hypothesis import strategies as st

import stridekit as sk
from stridekit.ops._support import boxes

SIZES = {"n": 2, "c": 5, "h": 9, "w": 11}
SCALING = {"dtype": "f4", "scale": np.arange(5, dtype="f4"), "shift": -1.5, "dim": "c"}
FRAMES = np.random.default_rng(0).integers(0, 256, (8, 2, 9, 11, 5), "u1")


def plan_with(**changes):
    return sk.Reorder(sk.Layout("nhwc", **SIZES), sk.Layout("nChw4c", **SIZES), "u1", **{**SCALING, **changes})


def planned(frame):
    return oracles.reorder(frame, "nhwc", "nChw4c", SIZES, **SCALING)


def test_offsets_of_known_layouts():
    for n, c, h, w in itertools.product(*map(range, SIZES.values())):
        index = {"n": n, "c": c, "h": h, "w": w}
        for tag, offset in {
            "NHWC": ((n * 9 + h) * 11 + w) * 5 + c,
            "nChw4c": (((n * 2 + c // 4) * 9 + h) * 11 + w) * 4 + c % 4,
            "NChw2c3n2c": ((c // 4 * 9 + h) * 11 + w) * 12 + c // 2 % 2 * 6 + n * 2 + c % 2,
        }.items():
            assert sk.Layout(tag, **SIZES).offset(**index) == oracles.tag_offset(tag, SIZES, index) == offset


def test_random_layouts_agree_with_the_offset_formula():
    for seed in range(500):
        d = Draw(seed)
        letters = d.shuffled("abcde")[: d.between(1, 5)]
        tag, sizes = any_tag(d, letters), {letter: d.between(1, 40) for letter in letters}
        index = {letter: d.between(0, size - 1) for letter, size in sizes.items()}
        layout = sk.Layout(tag, **sizes)
        assert (layout.tag, layout.sizes, layout.shape) == (tag, sizes, oracles.tag_shape(tag, sizes))
        assert layout.offset(**index) == oracles.tag_offset(tag, sizes, index)


def test_layouts_are_values():
    layout = sk.Layout("nChw8c", **SIZES)
    same = [sk.Layout(tag="NCHW8C", w=11, h=9, C=5, n=2), pickle.loads(pickle.dumps(layout)), eval(f"sk.{layout!r}")]
    others = [sk.Layout("nChw4c", **SIZES), sk.Layout("nChw8c", **{**SIZES, "c": 6}), "nChw8c"]
    assert {layout, *same} == {layout}
    assert all(layout != other for other in others)
    layout.sizes["c"] = 99
    assert layout.sizes == SIZES
    with pytest.raises(AttributeError):
        layout.tag = "nchw"


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(
    st.text()
    | st.text("abAB0123 -\n٣İ", max_size=9)
    | st.from_regex(r"[abAB]{1,3}([0-9]{1,22}[abc]){0,3}", fullmatch=True)
)
def test_any_string_is_a_tag_or_a_value_error(tag):
    sizes = {letter: 3 for letter in tag.lower() if letter.isalpha()}
    try:
        layout = sk.Layout(tag, **sizes)
    except ValueError as error:
        assert str(error).startswith("Layout: ")
        return
    assert tag.isascii() and tag.isalnum()
    assert layout.shape == oracles.tag_shape(tag, sizes)
    if len(sizes) < 5 and math.prod(layout.shape) < 10**5:
        x, plain = np.arange(3 ** len(sizes)).reshape([3] * len(sizes)), "".join(sizes)
        oracles.assert_same(sk.reorder(x, plain, tag), oracles.reorder(x, plain, tag, sizes))


@pytest.mark.parametrize(
    ("src", "dst"),
    [
        ("oihw", "OIhw4i16o4i"),
        ("OIhw8i8o", "OIhw4i16o4i"),
        ("oIhw3i", "oIhw8i"),
        ("oIhw6i", "Ohwi4o"),
        ("oihw", "oIhw4i"),
        ("oihw", "oiHw4h"),
        ("hwio", "oihW4w"),
    ],
)
def test_weights_and_texels(src, dst, engine):
    sizes = {"o": 35, "i": 53, "h": 3, "w": 5}
    x = Draw(0).values(oracles.tag_shape(src, sizes), np.dtype("f4"))
    out = np.full(oracles.tag_shape(dst, sizes), np.nan, "f4")
    oracles.assert_same(sk.reorder(x, src, dst, sizes=sizes, out=out), oracles.reorder(x, src, dst, sizes))


def test_a_plan_serves_many_calls(engine):
    plan = plan_with()
    assert (plan.src, plan.dst) == (sk.Layout("nhwc", **SIZES), sk.Layout("nChw4c", **SIZES))
    out = np.full(plan.dst.shape, np.nan, "f4", order="F")
    for frame in FRAMES:
        oracles.assert_same(plan(np.asfortranarray(frame)), planned(frame))
        assert plan(frame, out) is out
        oracles.assert_same(out, planned(frame))


def test_a_plan_keeps_scales_of_its_own():
    scale = SCALING["scale"].copy()
    plan = plan_with(scale=scale)
    scale[:] = 0
    oracles.assert_same(plan(FRAMES[0]), planned(FRAMES[0]))


@pytest.mark.parametrize("changes", [{}, {"shift": None}, {"scale": None, "shift": None, "dtype": None}])
def test_a_plan_pickles(changes):
    wanted = oracles.reorder(FRAMES[0], "nhwc", "nChw4c", SIZES, **{**SCALING, **changes})
    oracles.assert_same(pickle.loads(pickle.dumps(plan_with(**changes)))(FRAMES[0]), wanted)


def test_threads_share_a_plan():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(plan_with(), [*FRAMES] * 25))
    for result, wanted in zip(results, [planned(frame) for frame in FRAMES] * 25, strict=True):
        oracles.assert_same(result, wanted)


def test_blocks_that_do_not_divide_each_other_need_few_boxes(engine):
    sizes = {"a": 40, "b": 45, "c": 37}
    x = np.random.default_rng(0).integers(1, 100, oracles.tag_shape("ABC7a7b7c", sizes), np.uint8)
    scaling = {"dtype": np.dtype("f4"), "scale": np.arange(45.0), "dim": "b"}
    for keywords in ({}, scaling):
        result = sk.reorder(x, "ABC7a7b7c", "CAB32a16b9c", sizes=sizes, **keywords)
        oracles.assert_same(result, oracles.reorder(x, "ABC7a7b7c", "CAB32a16b9c", sizes, **keywords))
    assert boxes.cached_plan("ABC7a7b7c", "CAB32a16b9c", tuple(sizes.items()), None, True).loops < 500


def test_kept_plans_are_bounded_in_bytes_and_released():
    tracemalloc.start()
    try:
        for extent in range(3, 43, 4):
            sizes = dict.fromkeys("abcdefg", extent)
            x = sk.empty(tuple(sizes.values()), "u1", backend="meta")
            sk.reorder(x, "abcdefg", "ABCDEFG2a2b2c2d2e2f2g")
        gc.collect()  # It empties Python's own lists of spare tuples.
        kept = tracemalloc.get_traced_memory()[0]
        sk.release_memory()
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < kept / 2 < 3 << 20
    finally:
        tracemalloc.stop()
