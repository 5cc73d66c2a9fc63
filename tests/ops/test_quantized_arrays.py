"""The result of `quantize_dynamic` knows its form, and its scales clip no value by more than half a step."""

import copy
import pickle

import numpy as np
import oracles
import pytest
from optional import skip_without

import stridekit as sk

W = np.random.default_rng(0).standard_normal((8, 8), np.float32)
BLOCKS = [{}, {"dim": 0}, {"dim": -1}, {"dim": 1, "block_size": 4}, {"dim": [1, 0], "block_size": [2, 4]}]
CODES = [("int8", "absmax", False), ("int4", "signed", True), ("uint4", "minmax", True), ("float4_e2m1fn", "mx", True)]


def restored(q, dtype, packed, blocks):
    return oracles.dequantize(*q[:], "f4", packed=np.dtype(dtype) if packed else None, **blocks)


@pytest.mark.parametrize("blocks", BLOCKS, ids=str)
@pytest.mark.parametrize(("dtype", "scheme", "packed"), CODES)
class TestTheForm:
    def test_it_lasts(self, dtype, scheme, packed, blocks):
        q = sk.quantize_dynamic(W, dtype, scheme=scheme, packed=packed, **blocks)
        expected = restored(q, dtype, packed, blocks)
        pickled = [pickle.loads(pickle.dumps(q, protocol)) for protocol in range(pickle.HIGHEST_PROTOCOL + 1)]
        for each in (q, copy.copy(q), copy.deepcopy(q), q._replace(values=q.values.copy()), *pickled):
            assert len(each) == 3
            oracles.assert_same(sk.dequantize(each), expected)
        oracles.assert_same(sk.dequantize(q=q, out=np.empty_like(W)), expected)
        oracles.assert_same(sk.dequantize(q, dtype="f2"), expected.astype("f2"))
        for arguments in (q, [q]):
            oracles.assert_same(sk.dequantize(*arguments, packed=dtype if packed else None, **blocks), expected)

    @pytest.mark.parametrize("backend", ["cpu", "meta", "dask"])
    def test_on_other_backends(self, dtype, scheme, packed, blocks, backend):
        if backend == "dask":
            skip_without(backend)
        options = {"scheme": scheme, "packed": packed, **blocks}
        q = sk.quantize_dynamic(sk.to_copy(W, backend=backend), dtype, **options)
        result = sk.dequantize(q)
        assert (sk.backend_of(result), result.shape) == (backend, W.shape)
        if backend != "meta":
            expected = restored(sk.quantize_dynamic(W, dtype, **options), dtype, packed, blocks)
            oracles.assert_same(sk.to_copy(result, backend="cpu"), expected)
        if packed:
            with pytest.raises(ValueError, match="zero_point is that of 4-bit codes; pass packed"):
                sk.dequantize(*q, **blocks)


def test_codes_that_were_sent_to_vulkan():
    skip_without("vulkan")
    q = sk.quantize_dynamic(W, "int4", dim=1, block_size=4, packed=True)
    result = sk.dequantize(q._replace(values=sk.to_copy(q.values, backend="vulkan")))
    oracles.assert_same(sk.to_copy(result, backend="cpu"), sk.dequantize(q))


def test_tensors():
    torch = pytest.importorskip("torch")
    import stridekit.torch as skt

    expected = torch.from_numpy(sk.dequantize(sk.quantize_dynamic(W, "int4", dim=0, packed=True)))
    for library in (sk, skt):
        for out in (None, torch.empty((8, 4), dtype=torch.uint8)):
            q = library.quantize_dynamic(torch.from_numpy(W), "int4", dim=0, packed=True, out=out)
            assert type(q.zero_point) is int and torch.equal(skt.dequantize(q), expected)
            with pytest.raises(ValueError, match="pass packed"):
                skt.dequantize(*q, dim=0)


def test_one_that_was_rebuilt_from_its_parts_is_refused():
    """Libraries that map over named tuples rebuild them so."""
    q = sk.quantize_dynamic(W, "int4", packed=True)
    with pytest.raises(ValueError, match="pass packed"):
        sk.dequantize(type(q)(*q))


def test_arguments_that_contradict_it_are_refused():
    q = sk.quantize_dynamic(W, "int4", dim=0, packed=True)
    for keywords in ({"dim": 1}, {"packed": "uint4"}, {"packed": False}):
        with pytest.raises(ValueError, match=r"dequantize: .* but q was made with"):
            sk.dequantize(q, **keywords)
    with pytest.raises(TypeError, match="has its own scale"):
        sk.dequantize(q, 2.0)
    with pytest.raises(TypeError, match="scale is missing"):
        sk.dequantize(q.values)


def test_a_scale_is_not_rounded_far_down():
    q = sk.quantize_dynamic([[0.005, 0.001]], "float8_e5m2", dim=0, scale_dtype="float16")
    assert q.scale.tolist() == [2.0**-23]
    assert sk.dequantize(q)[0, 0] == pytest.approx(0.005, rel=2**-3)


@pytest.mark.parametrize(
    ("scale_dtype", "power"), [("f2", -24), ("f2", -8), ("bfloat16", 0), ("f4", -149), ("float8_e4m3fn", -9)]
)
@pytest.mark.parametrize(
    ("dtype", "scheme", "top", "step"),
    [
        ("int8", "absmax", 127, 1),
        ("int16", "absmax", 32767, 1),
        ("int4", "signed", 8, 1),
        ("uint8", "minmax", 255, 1),
        ("int16", "minmax", 65535, 1),
        ("float8_e4m3fn", "absmax", 448, 32),
        ("float8_e5m2", "signed", 57344, 8192),
    ],
)
def test_no_extreme_is_clipped_by_over_half_a_step(dtype, scheme, top, step, scale_dtype, power, engine):
    rng = np.random.default_rng(top)
    x = rng.uniform(-0.5, 0.5, (300, 32))
    x[:, 0] = rng.choice([-1, 1], 300)
    x = (x * top * 2.0 ** (power + rng.uniform(-1, 9, (300, 1)))).astype("f4")
    q = sk.quantize_dynamic(x, dtype, dim=0, scheme=scheme, scale_dtype=scale_dtype)
    oracles.assert_same(q.scale, oracles.found_scales(x, dtype, 0, None, scheme, scale_dtype)[0])
    steps = x / q.scale.astype("f8")[:, None] + np.reshape(q.zero_point, (-1, 1))
    low, high = oracles.code_range(np.dtype(dtype))
    assert (abs(steps - steps.clip(low, high)) <= 0.505 * step).all()
