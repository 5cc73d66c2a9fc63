"""The `vulkan` backend, against the conformance suite, NumPy and the `numpy` backend."""

import os
import pickle
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import oracles
import pytest
from draws import GAPPED, MINIFLOATS
from processes import forks, linux_only
from reports import REPORTED, reports

import stridekit as sk
from stridekit.backends import vulkan
from stridekit.backends.vulkan import arrays
from stridekit.backends.vulkan.device import get_device
from stridekit.testing import CASES, check_case

WIDTHS = ["u1", "u2", "S3", "u4", "u8", "S12", "c16"]
NARROW_FLOATS = ["float16", "bfloat16", *map(str, MINIFLOATS)]

pytestmark = pytest.mark.usefixtures("no_reports")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["whole", "windowed"])
def windows(request, monkeypatch):
    """Runs the test again on a device so small that its arrays need many bindings and rows of workgroups."""
    if request.param == "windowed":
        monkeypatch.setattr(get_device(0), "largest_binding", 8192)
        monkeypatch.setattr(get_device(0), "widest_dispatch", 3)


def send(x):
    return sk.to_copy(x, memory_format="preserve", backend="vulkan")


def fetch(x):
    assert isinstance(x, vulkan.VulkanArray)
    return sk.to_copy(x, backend="cpu")


def noise(rng, shape, dtype):
    nbytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return rng.integers(0, 256, nbytes, np.uint8).view(dtype).reshape(shape)


def assert_same_bits(got, expected):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(*(np.frombuffer(x.tobytes(), np.uint8) for x in (got, expected)))


def assert_as_on_host(op, x, *arguments, **keywords):
    """The same bits as the `numpy` backend gives, but that any NaN stands for any other."""
    got = fetch(op(send(x), *arguments, **keywords))
    with sk.use_backend("numpy"):
        expected = op(x, *arguments, **keywords)
    with np.errstate(invalid="ignore"):
        both_nan = (got != got) & (expected != expected)
    assert_same_bits(got[~both_nan], expected[~both_nan])


def run_python(program, **environment):
    command = [sys.executable, "-P", "-c", f"import sys, stridekit as sk\n{program}"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_conforms(case, monkeypatch):
    monkeypatch.setattr(type(case), "is_optional", "nan" in case.keywords or case.op == "quantize_dynamic")
    check_case(case, "vulkan", refuses={"add", "assign", "index_copy", "scatter", "object", "convert:complex64"})


@pytest.mark.parametrize("dtype", WIDTHS)
def test_permutes(dtype, rng, windows):
    for shape, dims in (
        ((131, 67), (1, 0)),
        ((2, 130, 33), (0, 2, 1)),
        ((31, 37, 3), (2, 0, 1)),
        ((3, 31, 37), (1, 2, 0)),
        ((9, 11, 16), (1, 0, 2)),
        ((70, 2, 3, 17), (3, 1, 2, 0)),
        ((2,) * 10, (3, 9, 0, 7, 5, 1, 8, 2, 6, 4)),
    ):
        x = noise(rng, shape, dtype)
        assert_same_bits(fetch(sk.permute_copy(send(x), dims)), x.transpose(dims))


@pytest.mark.parametrize("dtype", WIDTHS)
def test_any_strides_are_read_and_gaps_in_out_are_kept(dtype, rng, windows):
    x = noise(rng, (6000,), dtype)
    for _ in range(12):
        size = tuple(rng.choice([1, 2, 3, 5, 40, 70], 2).tolist())
        stride = tuple(rng.choice([-23, -2, -1, 0, 1, 1, 4, 16], 2).tolist())
        step = int(rng.integers(1, 3))
        gaps = (size[1] * step + int(rng.integers(4)), step)
        out = sk.empty_strided(size, gaps, dtype, backend="vulkan")
        memory = noise(rng, (out.buffer.size,), "u1")
        get_device(0).gpu.queue.write_buffer(out.buffer, 0, memory)
        assert sk.as_strided_copy(send(x), size, stride, 3200 + step, out=out) is out
        picked = x[3200 + step + np.tensordot(stride, np.indices(size), 1)]
        np.ndarray(size, dtype, memory, strides=out.strides)[...] = picked
        assert_same_bits(get_device(0).download(out.buffer), memory)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_joins_that_share_words(dtype, rng, windows):
    pieces = [noise(rng, (width, 40), dtype).T for width in (1, 131, 2, 3, 70)]
    assert_same_bits(fetch(sk.cat([send(piece) for piece in pieces], 1)), np.concatenate(pieces, 1))


def test_cat_of_many(rng):
    x = noise(rng, (300, 3), "u1")
    assert_same_bits(fetch(sk.cat(sk.unbind_copy(send(x)))), x.ravel())


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8"])
def test_triangles(dtype, rng, windows):
    x = noise(rng, (2, 70, 67), dtype)
    for source in (x, x.transpose(0, 2, 1), x[:, :1], x[..., :1]):
        for diagonal in (-5, 0, 30):
            assert_same_bits(fetch(sk.tril(send(source), diagonal)), np.tril(source, diagonal))
            assert_same_bits(fetch(sk.triu(send(source), diagonal)), np.triu(source, diagonal))


@pytest.mark.parametrize("dtype", WIDTHS)
def test_gathers(dtype, rng, windows):
    x = noise(rng, (48, 30, 8), dtype)
    for dim, extent in enumerate(x.shape):
        index = rng.integers(-extent, extent, 13)
        assert_same_bits(fetch(sk.index_select(send(x), dim, index)), x.take(index, dim))
        index = rng.integers(-extent, extent, (5, 7, 8), np.int16)
        corner = x[tuple(slice(None if other == dim else index.shape[other]) for other in range(3))]
        assert_same_bits(fetch(sk.gather(send(x), dim, send(index))), np.take_along_axis(corner, index, dim))
    starts = rng.integers(-9, 50, (6, 3))
    numbers = {"offset_dims": (1, 2, 3), "start_index_map": (0, 1, 2), "mode": "clip"}
    crops = [x[a : a + 5, b : b + 9, c : c + 4] for a, b, c in starts.clip(0, (43, 21, 4))]
    assert_same_bits(fetch(sk.gather_slices(send(x), starts, (5, 9, 4), **numbers)), np.stack(crops))


@pytest.mark.parametrize(
    ("bad", "dtype"), [(10, "u1"), (-11, "i1"), (256, ">i2"), (2**32 - 1, "u4"), (-(2**63), "i8"), (2**64 - 1, "u8")]
)
def test_bad_index(bad, dtype):
    index = np.zeros(5000, dtype)
    index[4321] = bad
    x, out = send(np.arange(10)), send(np.full(5000, 7))
    for keywords in ({}, {"out": out}):
        with pytest.raises(IndexError, match=f"index_select: index has the value {bad}, .* from -10 to 9"):
            sk.index_select(x, 0, send(index), **keywords)
    assert (fetch(out) == 7).all()
    assert fetch(sk.index_select(x, 0, [-1])).tolist() == [9]


def test_empty_arrays():
    x = send(np.empty((0, 3), "f4"))
    assert fetch(sk.transpose_copy(x, 0, 1)).shape == (3, 0)
    assert fetch(sk.tril(x)).shape == (0, 3)
    assert fetch(sk.index_select(x, 1, [2, 2])).shape == (0, 2)
    assert fetch(sk.quantize(x, send(np.empty(0, "f4")), dim=0)).shape == (0, 3)
    assert fetch(sk.cat([x, send(np.ones((1, 3), "f4"))])).tolist() == [[1, 1, 1]]
    with pytest.raises(IndexError, match="nothing to take"):
        sk.index_select(x, 0, [0])


def test_200_megabytes(rng):
    x = np.arange(7001 * 7150, dtype=np.uint32).reshape(7001, 7150)
    on_device = send(x)
    assert np.array_equal(fetch(sk.transpose_copy(on_device, 0, 1)), x.T)
    rows = [0, 7000, *rng.integers(0, 7001, 50)]
    assert np.array_equal(fetch(sk.embedding(on_device, rows)), x[rows])
    assert np.array_equal(fetch(sk.diagonal_copy(on_device)), x.diagonal())


def test_more_workgroups_than_one_dimension_holds():
    x = np.arange(4200, dtype=np.uint32)[:, None]
    assert (fetch(sk.expand_copy(send(x), (4200, 4099))) == x).all()


@pytest.mark.parametrize("name", NARROW_FLOATS)
def test_every_value_and_tie_of_a_narrow_float(name):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    patterns = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    assert_as_on_host(sk.to_copy, patterns, "float32")
    with np.errstate(invalid="ignore"):
        values = patterns.astype(np.float64)
    steps = np.unique(np.abs(values[np.isfinite(values)]))
    ties = (steps + np.append(steps[1:], 2 * steps[-1] - steps[-2])).astype(np.float64) / 2
    ties = ties.astype(np.float32)
    near = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), np.float32([np.inf, 3e38, 1e-45])])
    assert_as_on_host(sk.to_copy, np.concatenate([near, -near, patterns.astype(np.float32)]), dtype)


def samples(rng, name):
    """Any bits, and values around each power of two."""
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    near = np.add.outer(2.0 ** np.arange(-2, 66), [-1.5, -1, -0.5, 0, 0.5, 1, 1.5]).ravel()
    with sk.use_backend("numpy"):
        edges = sk.to_copy(np.concatenate([near, -near, [np.inf, -np.inf, np.nan, -0.0, 1 + 2**-11 + 2**-30]]), dtype)
    return (
        edges if name in ("bool", "int4", "int2") else np.concatenate([edges, noise(rng, (3000,), dtype)], dtype=dtype)
    )


@pytest.mark.parametrize(
    "pair",
    [
        *("f4 i1", "f4 u4", "f4 i8", "f8 u8", "f8 i4", "f2 u2", "bfloat16 int4", "f4 bool", "bool f2"),
        *("i4 f4", "u8 f4", "i8 f8", "i8 bfloat16", "u4 f2", "int4 f4", "f8 f4", "f4 f8", "f8 f2", "f2 bfloat16"),
        *("i1 u8", "u4 i2", "i8 u1", "u8 i8", "i2 uint4", ">i2 >f4", ">f8 >u2", "i4 bool"),
        *("int2 f4", "f4 uint2", "i2 int1"),
    ],
)
def test_casts_and_rounding(pair, rng):
    source, target = pair.split()
    x = samples(rng, source)
    assert_as_on_host(sk.to_copy, x, target)
    assert_as_on_host(sk.reorder, x, "a", "a", dtype=target)


@pytest.mark.parametrize("pair", ["u1 f4", "u1 f2", "f4 i1", ">i2 bfloat16", "f4 f4", "i4 f4", "f4 u4", "f8 f8"])
def test_scaled_reorders(pair, rng, windows):
    source, target = pair.split()
    x = rng.uniform(0, 255, (2, 29, 31, 3)).astype(source)
    scaling = {"scale": rng.normal(size=3), "shift": rng.normal(size=3), "dim": "c", "dtype": target}
    assert_as_on_host(sk.reorder, x, "nhwc", "nchw", **scaling)
    assert_as_on_host(sk.reorder, x, "nhwc", "nChw4c", **scaling)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int4"])
def test_quantization(dtype, rng, windows):
    x = rng.normal(0, 9, (50, 70)).astype("f4")
    x[0, :4] = np.nan, np.inf, -np.inf, 3e38
    blocks = {"dim": 1, "block_size": 16}
    scale, zero = rng.uniform(0.1, 2, (50, 5)).astype("f4"), rng.integers(0, 7, (50, 5))
    scale[1, 1] = 0
    with sk.use_backend("numpy"):
        expected = sk.quantize(x, scale, zero, dtype, **blocks)
    got = fetch(sk.quantize(send(x), send(scale), send(zero), dtype, **blocks))
    # Vulkan's division may be a little off, which shows only next to a tie.
    with np.errstate(all="ignore"):
        steps = x / scale.repeat(16, 1)[:, :70]
        near_tie = np.abs(steps % 1 - 0.5) < 1e-6 * np.abs(steps)
    assert (np.abs(got.astype(int) - expected.astype(int)) <= near_tie).all()
    assert_as_on_host(sk.dequantize, expected, scale, zero, **blocks)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_ties_go_to_the_even_integer(dtype):
    x = np.array([0.5, 1.5, 2.5, 3.5, -1.5, -2.5, 0.49999997, 1e30], dtype)
    assert fetch(sk.quantize(send(x), 1)).tolist() == [0, 2, 2, 4, -2, -2, 0, 127]


@pytest.mark.parametrize(("x", "call", "wanted"), REPORTED)
def test_overflow_and_invalid_values_are_reported(x, call, wanted):
    assert reports(call, send(x)) == wanted


def test_nibbles(rng):
    q = rng.integers(-8, 8, (5, 7)).astype(ml_dtypes.int4)
    for values in (q, q.T):
        assert_as_on_host(sk.pack_int4, values)
        assert_same_bits(fetch(sk.unpack_int4(sk.pack_int4(send(values)), values.shape, "int4")), values)


@pytest.mark.parametrize(
    ("scale", "zero", "message"),
    [
        (np.nan, 0, "scale has the value nan"),
        (1e300, 0, "scale has the value inf"),
        (1, 128, "zero_point has the value 128, but it must be from -128 to 127"),
    ],
)
def test_bad_factor_on_the_device(scale, zero, message):
    x, out = send(np.ones(5, "f4")), send(np.full(5, 7, "i1"))
    with pytest.raises(ValueError, match=f"quantize: {message}"):
        sk.quantize(x, send([1.0, -0.0, scale]), send([0, -128, zero]), dim=0, block_size=2, out=out)
    assert (fetch(out) == 7).all()


@pytest.mark.usefixtures("no_reports")
@pytest.mark.parametrize(("dtype", "packed"), [("float8_e5m2", False), ("float4_e2m1fn", True), ("int4", True)])
def test_float_codes_limits_and_packing(dtype, packed):
    x = np.float32([[0.3, -0.75, 1.5, 2.5, 1e9, -np.inf, 9, 0]] * 3)
    scale, options = np.float32([[-0.5, 2], [0, 1], [4, 0.25]]), {"dim": 1, "block_size": 4, "packed": packed}
    for limits in ({}, {"quant_min": -3, "quant_max": 2}):
        q = sk.quantize(x, scale, 0.5, dtype, **options, **limits)
        assert fetch(sk.quantize(send(x), scale, 0.5, dtype, **options, **limits)).tobytes() == q.tobytes()
    assert_as_on_host(sk.dequantize, q, scale, 0.5, **options | {"packed": dtype if packed else None})


def test_bad_shift_on_the_device():
    with pytest.raises(ValueError, match="reorder: shift has the value -inf, but it must be finite in 64 bits"):
        sk.reorder(send(np.ones(2)), "c", "c", scale=-1, shift=send([0, -np.inf]), dim="c")


def test_reorder_to_and_from_the_device(rng):
    x = noise(rng, (2, 7, 5, 3), "u1")
    packed = sk.reorder(x, "abcd", "aBcd4b", backend="vulkan")
    padded = np.pad(x, ((0, 0), (0, 1), (0, 0), (0, 0)))
    assert_same_bits(fetch(packed), padded.reshape(2, 2, 4, 5, 3).transpose(0, 1, 3, 4, 2))
    assert_same_bits(sk.reorder(packed, "aBcd4b", "abcd", sizes={"b": 7}, backend="cpu"), x)


def test_out_may_be_the_input(rng):
    x = noise(rng, (70, 70), "u4")
    on_device = send(x)
    assert_same_bits(fetch(sk.transpose_copy(on_device, 0, 1, out=on_device)), x.T)


def test_factories():
    q = sk.empty_affine_quantized((2, 3, 4), scale=0.5, memory_format="channels_last", backend="vulkan:0")
    assert (q.values.strides, q.values.ndim, q.values.nbytes) == ((12, 1, 3), 3, 24)
    sk.to_copy(np.full((2, 3, 4), 6, "u1"), out=q.values)
    assert (fetch(sk.dequantize(*q)) == 3).all()


def test_nothing_goes_to_the_host_unasked():
    x = send(np.ones(3))
    for leak in (np.asarray, np.sin, pickle.dumps, lambda x: np.ones(3) + x):
        with pytest.raises(TypeError, match="fetch it with to_copy"):
            leak(x)
    with pytest.raises(TypeError, match="vulkan"):
        sk.cat([x, np.ones(3)])
    with pytest.raises(NotImplementedError, match="to_copy: backend 'vulkan' cannot convert float64 to complex64"):
        sk.to_copy(x, "complex64")


def test_device_without_float64(monkeypatch):
    monkeypatch.setattr(get_device(0), "has_float64", False)
    x = send(np.int32([3]))
    assert fetch(sk.to_copy(x, "float64")).tolist() == [3]
    with pytest.raises(NotImplementedError, match="scaling int32 to float32 is done in float64"):
        sk.dequantize(x, 0.5)


def test_limits():
    with pytest.raises(MemoryError, match=f"empty: the array needs {2**42} bytes"):
        sk.empty(2**40, backend="vulkan")
    with pytest.raises(ValueError, match=r"'vulkan:99', but the Vulkan devices are 'vulkan:0' \("):
        sk.empty(1, backend="vulkan:99")


def test_pipelines_serve_any_shape():
    sk.transpose_copy(send(np.ones((64, 64), "f4")), 0, 1)
    compiled = get_device(0).pipeline.cache_info().misses
    sk.permute_copy(send(np.ones((3, 90, 41), "i4")), (0, 2, 1))
    vulkan.synchronize()
    assert get_device(0).pipeline.cache_info().misses == compiled


def test_threads_keep_their_own_results_and_errors():
    x = send(np.arange(20))

    def pick(index):
        try:
            return fetch(sk.index_select(x, 0, [index])).item()
        except IndexError as error:
            return f"value {index}," in str(error) and "refused"

    indices = [index // 2 + index % 2 * 20 for index in range(40)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(pick, indices)) == [index if index < 20 else "refused" for index in indices]


@pytest.mark.parametrize(
    ("found", "taken"),
    [
        (["OpenGL DiscreteGPU", "Metal IntegratedGPU"], [1]),
        (["D3D12 CPU", "D3D12 DiscreteGPU"], [1, 0]),
        (["D3D12 DiscreteGPU", "Vulkan IntegratedGPU", "Vulkan DiscreteGPU", "Vulkan DiscreteGPU"], [2, 3, 1]),
        (["Vulkan CPU", "D3D12 IntegratedGPU"], [1]),
    ],
)
def test_each_gpu_is_listed_once_whatever_reaches_it(monkeypatch, found, taken):
    from stridekit.backends.vulkan import device

    infos = [dict(zip(("backend_type", "adapter_type"), words.split(), strict=True)) for words in found]
    adapters = [types.SimpleNamespace(info=info | {"device": place}) for place, info in enumerate(infos)]
    monkeypatch.setattr(device.wgpu.gpu, "enumerate_adapters_sync", lambda: adapters)
    monkeypatch.setattr(device, "_discovered", device._discovered.__wrapped__)
    assert device.list_devices() == taken


@linux_only
def test_no_driver(tmp_path):
    missing = str(tmp_path / "no_driver.json")
    program = "assert 'wgpu' not in sys.modules; sk.empty(1, backend='vulkan')"
    error = run_python(program, VK_ICD_FILENAMES=missing, VK_DRIVER_FILES=missing).stderr.splitlines()[-1]
    assert error.startswith("RuntimeError: backend 'vulkan' found no Vulkan, Metal or Direct3D 12 driver")
    assert "mesa-vulkan-drivers" in error


def test_no_wgpu():
    error = run_python("sys.modules['wgpu'] = None; sk.empty(1, backend='vulkan')").stderr.splitlines()[-1]
    assert error.startswith("ImportError")
    assert "stridekit[vulkan]" in error


@forks
def test_forked_child_is_refused():
    program = """
import os
x = sk.empty(1, backend="vulkan")
if os.fork():
    os.wait()
else:
    try:
        sk.copy(x)
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)
"""
    assert "start workers with 'spawn'" in run_python(program).stdout


@pytest.mark.parametrize("dtype", GAPPED, ids=str)
def test_the_gaps_of_a_new_record_hold_zeros(dtype):
    data = np.full((6, 5, dtype.itemsize), 7, np.uint8).view(dtype)[..., 0]
    sent = sk.to_copy(data, backend="vulkan")
    dirty = arrays.from_numpy(data, sent.device)
    for result in (sent, sk.flip(dirty, 0), sk.index_select(dirty, 1, [4, 0]), sk.pad(dirty, 1), sk.empty_like(dirty)):
        oracles.assert_zero_gaps(arrays.to_numpy(result))
    oracles.assert_same(arrays.to_numpy(sk.copy(dirty)), data)
    assert oracles.gaps(arrays.to_numpy(dirty)).all()
