"""Families of inputs on both sides of the points at which the engine changes its method."""

import numpy as np
import oracles
import pytest
from draws import NOISE, fenced_region
from engines import forcing
from oracles import assert_same

import stridekit as sk
from stridekit._explain import Strategy

WIDTHS = ["u1", "u2", "u4", "u8"]


def at_a_fence(region, shape, dtype="u1"):
    """It ends where an unreadable page begins."""
    size = np.prod(shape) * np.dtype(dtype).itemsize
    return fenced_region(region)[-size:].view(dtype).reshape(shape)


def noise(shape, dtype):
    """It ends at an unreadable page, and lasts until the next call."""
    room = at_a_fence(0, np.prod(shape) * np.dtype(dtype).itemsize)
    room[:] = NOISE[: room.size]
    return room.view(dtype).reshape(shape)


@pytest.mark.parametrize("dtype", WIDTHS)
def test_every_count_of_channels(dtype, engine):
    for channels in [*range(2, 19), 33, 64, 65]:
        pixels = noise((2300 if channels < 9 else 203, channels), dtype)
        planes, order = pixels.T.copy(), np.random.default_rng(channels).permutation(channels)
        assert_same(sk.copy(pixels.T), planes)
        assert_same(sk.copy(planes.T), pixels)
        assert_same(sk.stack(planes, 1), pixels)
        assert_same(np.array(sk.unbind_copy(pixels, 1)), planes)
        assert_same(sk.index_select(pixels, 1, order), pixels.take(order, 1))


@pytest.mark.parametrize("dtype", [*WIDTHS, "V3", "V16"])
def test_batches_of_small_and_colliding_transposes(dtype, engine):
    for shape in [
        (9, 19, 5),
        (9, 5, 19),
        (7, 64, 8),
        (7, 8, 64),
        (3, 17, 33),
        (2, 70, 67),
        (1, 130, 512),
        (2, 192, 70),
    ]:
        x = noise(shape, dtype).transpose(0, 2, 1)
        stepped = np.zeros((*x.shape, 2), dtype)
        assert_same(sk.copy(x), x.copy())
        assert_same(sk.copy(x, out=sk.empty(x.shape, dtype)), x.copy())
        assert_same(sk.copy(x, out=stepped[..., 0]), x.copy())
        assert not any(stepped[..., 1].tobytes())


@pytest.mark.parametrize("factor", [2, 3, 4])
def test_pixel_shuffles_of_small_images(factor, engine):
    for dtype in WIDTHS[:3]:
        for side in (4, 7, 14, 20, 32, 56):
            deep = noise((3, 2 * factor**2, side, side), dtype)
            wide = oracles.pixel_shuffle(deep, factor)
            assert_same(sk.pixel_shuffle(deep, factor), wide)
            assert_same(sk.pixel_unshuffle(wide, factor), deep)


@pytest.mark.parametrize("source", ["u1", "u2", "i1", ">u2"])
@pytest.mark.parametrize("channels", [2, 3, 4, 5])
def test_images_to_planes_of_floats(source, channels, engine):
    scale, shift = np.linspace(-0.3, 0.7, channels, dtype="f4"), np.linspace(2, -1, channels, dtype="f4")
    whole = noise((2, 67, 71, channels), source)
    for x in (whole, whole[..., ::-1], whole[:, 3:, 5:22], whole[:, :, ::-1], whole[:1, :1, :15]):
        planes = x.transpose(0, 3, 1, 2).astype("f4", order="C")
        assert_same(sk.reorder(x, "nhwc", "nchw", dtype="f4"), planes)
        scaled = sk.reorder(x, "nhwc", "nchw", dtype="f4", scale=scale, shift=shift, dim="c")
        assert_same(scaled, planes * scale[:, None, None] + shift[:, None, None])


@pytest.mark.parametrize("working", ["f4", "f8"])
def test_scales_that_repeat_with_any_period(working, engine):
    for shape in [(1500, 3, 1), (40, 3, 37), (5, 1023, 1), (5, 1024, 1), (4, 1025, 1), (3, 2, 1500), (9, 2, 500)]:
        x = noise(shape, "i1").astype(working)
        scale = np.linspace(0.5, 3, shape[1], dtype=working)
        result = sk.reorder(x, "abc", "abc", scale=scale, shift=scale[::-1], dim="b")
        assert_same(result, x * scale[:, None] + scale[::-1, None])
    q, scales = noise((3, 4 * 700, 5), "i1"), np.linspace(0.5, 3, 60, dtype=working).reshape(3, 4, 5)
    result = sk.dequantize(q, scales, 0, working, dim=1, block_size=700)
    assert_same(result, q * scales.repeat(700, 1))


@pytest.mark.parametrize("picks", [7, 8, 100, 1024, 1500, 16384, 16385])
def test_the_same_indices_in_every_row(picks, engine):
    x = noise((2, 3, 90), "u4")[:, ::-1]
    index = np.random.default_rng(picks).integers(-90, 90, picks).astype("i2")
    assert_same(sk.index_select(x, 2, index), x.take(index, 2))
    index[-1] = 90
    with pytest.raises(IndexError, match="the value 90"):
        sk.index_select(x, 2, index)


@pytest.mark.parametrize("dtype", [None, "f8"])
def test_joins_of_many_narrow_parts(dtype, engine):
    whole = noise((37, 1500), "u2")
    for step in (1, 7, 130):
        lengths = np.diff([*range(0, 1500, step), 1500])
        pieces = np.split(whole, lengths.cumsum()[:-1], 1)
        assert_same(sk.cat(pieces, 1, dtype=dtype), whole.astype(dtype or whole.dtype))
        assert_same(np.hstack(sk.split_with_sizes_copy(whole, lengths, 1)), whole)


@pytest.mark.parametrize("dst", ["abc4a4b8c", "cab16a3b", "abc8c"])
def test_layouts_that_are_mostly_padding(dst, engine):
    x, sizes = noise((2, 2, 41), "u2"), {"a": 2, "b": 2, "c": 41}
    expected = oracles.reorder(x, "abc", dst, sizes)
    assert_same(sk.reorder(x, "abc", dst, out=np.ones_like(expected)), expected)


@pytest.mark.parametrize("shape", [(900, 2), (2, 900), (300, 20, 3), (700, 20, 1)])
def test_triangles_of_strided_matrices(shape, engine):
    x = noise(shape[::-1], "u2").T[..., ::-1]
    for diagonal in (-7, -1, 0, 1, 7):
        for op, upper in ((sk.tril, False), (sk.triu, True)):
            expected = oracles.triangle(x, diagonal, upper)
            assert_same(op(x, diagonal), expected)
            assert_same(op(x.copy(), diagonal), expected)
            assert_same(op(x, diagonal, out=np.ones(shape, "u2")[..., ::-1]), expected)


@pytest.mark.parametrize("height", [8, 9, 10, 11, 17, 18, 70])
@pytest.mark.parametrize("width", [8, 9, 10, 13, 65])
def test_rgb_images_turned(height, width, engine):
    image = noise((height, width, 3), "u1")
    with forcing(Strategy("triple transpose", "square")):
        for x in (image.transpose(1, 0, 2), np.rot90(image), np.rot90(image, -1)):
            framed = np.zeros((width, height + 2, 3), "u1")
            assert_same(sk.copy(x, out=framed[:, 1:-1]), x.copy())
            assert not framed[:, [0, -1]].any()


@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.parametrize("seed", range(4))
def test_narrow_parts_are_joined_by_words_that_stay_within_their_arrays(seed, dtype, engine):
    rng = np.random.default_rng(seed)
    for _ in range(25):
        rows, widths = rng.integers(128, 900), rng.integers(0, rng.choice([3, 9, 20, 70]), rng.integers(2, 15)) + 1
        parts = [at_a_fence(number, (rows, width)) for number, width in enumerate(widths)]
        for part in parts:
            part[...] = rng.integers(0, 256, part.shape)
        parts[-1] = parts[-1][:: rng.choice([1, 1, -1])]
        out = at_a_fence(15, (rows, sum(widths)), dtype)
        with forcing(Strategy("pieces", "row")):
            assert_same(sk.cat(parts, 1, dtype=dtype, out=out), np.concatenate(parts, 1).astype(dtype))


CELLS = {
    "swapped channels": lambda x: x[..., :3][..., ::-1],
    "no alpha": lambda x: x[..., :3],
    "mirrored": lambda x: x[:, ::-1],
    "turned": lambda x: x.transpose(0, 2, 1),
}


@pytest.mark.parametrize("kernel", ["shuffle", "wide shuffle"])
@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.parametrize("name", CELLS)
def test_only_the_end_of_a_shuffled_tile_is_copied_and_no_fence_is_crossed(name, dtype, kernel, engine):
    for shape in [(1, 21, 3), (1, 1001, 3), (1, 700, 4), (37, 29, 3), (301, 3, 3), (301, 2, 5)]:
        x = CELLS[name](noise(shape, dtype))
        with forcing(Strategy(kernel, "square")):
            assert_same(sk.copy(x, out=at_a_fence(1, x.shape, dtype)), x)


@pytest.mark.parametrize("step", [1, 2, 3])
@pytest.mark.parametrize("widths", [(7, 5), (9, 3), (1, 11)])
def test_a_cut_of_overlapping_rows_reads_nothing_past_its_source(step, widths, engine):
    line = at_a_fence(0, (12 + 44 * step,))
    line[:] = np.arange(len(line))
    windows = np.lib.stride_tricks.sliding_window_view(line, 12)[::step]
    for part, expected in zip(
        sk.split_with_sizes_copy(windows, widths, 1), np.split(windows, widths[:1], 1), strict=True
    ):
        assert_same(part, expected)
