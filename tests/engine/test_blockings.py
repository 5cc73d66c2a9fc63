"""Copies into blocked layouts, which write the data and the padding in one pass."""

import itertools

import ml_dtypes
import numpy as np
import oracles
import pytest
from draws import Draw, fenced_region
from engines import ENGINES, running_on

import stridekit as sk

WIDTHS = ["u1", "f2", "f4", "f8"]
ACTIVATIONS = ["nChw2c", "nChw4c", "nChw8c", "nChw16c", "nChw24c", "nChw32c", "nChw64c", "Cnhw8c", "NChw2n4c"]
WEIGHTS = ["OIhw8i8o", "OIhw16i16o", "OIhw4i16o4i", "IOhw2o8i2o", "OIhw5i7o", "Oihw16o"]


def sample(tag, sizes, dtype):
    """No byte is zero, so that padding and data cannot pass for each other."""
    shape = oracles.tag_shape(tag, sizes)
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.random.default_rng(size).integers(1, 100, size, "u1").view(dtype).reshape(shape)


def check(x, src, dst, sizes, **keywords):
    wanted = oracles.reorder(x, src, dst, sizes, **keywords)
    room = np.full(wanted.nbytes + 200, 0xA5, "u1")
    out = room[100:-100].view(wanted.dtype).reshape(wanted.shape)
    assert sk.reorder(x, src, dst, out=out, **keywords) is out
    oracles.assert_same(out, wanted)
    assert (room[:100] == 0xA5).all() and (room[-100:] == 0xA5).all()


@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.parametrize("src", ["nchw", "nhwc"])
def test_activations(src, dtype, engine):
    shapes = [(3, 1, 2, 3), (2, 3, 7, 7), (3, 16, 4, 4), (2, 37, 5, 7), (1, 70, 3, 5), (1, 5, 47, 49), (41, 6, 3, 11)]
    for dst, shape in itertools.product(ACTIVATIONS, shapes):
        sizes = dict(zip("nchw", shape, strict=True))
        check(sample(src, sizes, dtype), src, dst, sizes)


@pytest.mark.parametrize("dtype", WIDTHS)
def test_weights(dtype, engine):
    shapes = [(49, 49, 3, 3), (32, 16, 3, 3), (3, 35, 2, 2), (33, 3, 7, 7), (17, 18, 1, 5), (20, 21, 1, 1)]
    for dst, shape in itertools.product(WEIGHTS, shapes):
        sizes = dict(zip("oihw", shape, strict=True))
        check(sample("oihw", sizes, dtype), "oihw", dst, sizes)


@pytest.mark.parametrize("src", ["nchw", "nhwc"])
def test_strided_sources(src, engine):
    whole = sample("abcd", dict(zip("abcd", (5, 22, 21, 40), strict=True)), "f4")
    keys = [np.s_[::-1, ::-2], np.s_[1:, 3:, 2:, 5:-2], np.s_[:, :, ::-1], np.s_[..., ::2], np.s_[..., :3]]
    for x in [*(whole[key] for key in keys), np.broadcast_to(whole[:1, :1], whole.shape), whole.swapaxes(0, 1)]:
        for dst in ("nChw4c", "nChw16c"):
            check(x, src, dst, dict(zip(src, x.shape, strict=True)))


@pytest.mark.parametrize("src", ["nchw", "nhwc"])
@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("f4", ml_dtypes.bfloat16),
        ("u1", "f4"),
        ("f8", "i1"),
        (">f4", "f4"),
        ("f4", ml_dtypes.float8_e8m0fnu),
        (ml_dtypes.float8_e8m0fnu, "f4"),
    ],
)
def test_conversions_leave_the_padding_clear(src, source, target, engine):
    sizes = {"n": 2, "c": 21, "h": 19, "w": 23}
    x = (2 ** np.random.default_rng(0).integers(0, 6, oracles.tag_shape(src, sizes))).astype(source)
    check(x, src, "nChw8c", sizes, dtype=target)


def test_random_tags(engine):
    for seed in range(150):
        d = Draw(seed)
        sizes = {"a": d.between(1, 9), "b": d.between(1, 40), "c": d.between(1, 70)}
        blocks = [f"{2 ** d.between(0, 3)}{'ab'[d.between(0, 1)]}" for _ in range(d.between(1, 3))]
        src = "".join(d.shuffled("abc"))
        dst = "".join([*d.shuffled("ab"), "c", *blocks])
        check(sample(src, sizes, WIDTHS[seed % 4]), src, dst, sizes)


@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.parametrize("src", ["abcd", "acdb"])
def test_no_load_passes_the_ends_of_the_source(src, dtype, engine):
    tags = ["aBcd4b", "aBcd16b", "aBcd32b", "ABcd8b8a", "ABcd4b16a4b"]
    for dst, shape in itertools.product(tags, [(16, 32, 3, 3), (17, 3, 2, 2), (2, 35, 1, 5), (3, 7, 7, 7)]):
        sizes = dict(zip("abcd", shape, strict=True))
        values = sample(src, sizes, dtype)
        for room in (fenced_region(0)[: values.nbytes], fenced_region(0)[-values.nbytes :]):
            x = room.view(dtype).reshape(values.shape)
            x[...] = values
            for view in (x, x[::-1], x[:, ::-1], x[:, ::-1, ::-1]):
                check(view, src, dst, sizes)


def test_a_result_may_replace_its_source(engine):
    sizes = {"n": 2, "c": 16, "h": 9, "w": 9}
    x = sample("nchw", sizes, "f4")
    wanted = oracles.reorder(x, "nchw", "nChw8c", sizes)
    oracles.assert_same(sk.reorder(x, "nchw", "nChw8c", out=x.reshape(wanted.shape)), wanted)


@pytest.mark.parametrize("engine", ENGINES[1:])
@pytest.mark.parametrize(("src", "dst"), [("abcd", "aBcd4b"), ("acdb", "aBcd16b"), ("abcd", "ABcd16b16a")])
def test_data_and_padding_are_one_job(src, dst, engine):
    sizes = {"a": 19, "b": 21, "c": 7, "d": 7}
    x = sample(src, sizes, "f4")
    plan = sk.Reorder(sk.Layout(src, **sizes), sk.Layout(dst, **sizes), "f4")
    with running_on(engine):
        for call in ((sk.reorder, x, src, dst), (plan, x)):
            assert [job.kernel for job in sk.explain(*call).jobs] == ["blocking"]
        oracles.assert_same(plan(x), oracles.reorder(x, src, dst, sizes))
