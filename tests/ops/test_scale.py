"""High ranks, many inputs, and the memory that calls take and give back."""

import gc
import subprocess
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import oracles
import pytest
from calls import CALLS, invoke
from draws import Draw
from samples import assert_all_same, each

import stridekit as sk

MIB = 1 << 20
# Python's cache of attribute look-ups keeps thousands of names alive, which would pass for a leak.
clear_caches = sys._clear_internal_caches if sys.version_info >= (3, 13) else sys._clear_type_cache


def test_rank_64(engine):
    shape = (2, 1, 1, 1, 1) * 12 + (1, 4, 2, 2)
    x = np.arange(2**16, dtype="i4").reshape(shape)
    order = np.random.default_rng(0).permutation(64)
    deep = x.reshape(-1, 4, 2, 2)
    for result, wanted in [
        (sk.permute_copy(x, order), x.transpose(order)),
        (sk.to_copy(x.T, "f4", memory_format="preserve"), x.T.astype("f4")),
        (sk.view_copy(x.T, shape), x.T.reshape(shape)),
        (sk.squeeze_copy(x, (1, -4)), x.squeeze((1, -4))),
        (sk.diagonal_copy(x, 0, 0, 63), x.diagonal(0, 0, 63)),
        (sk.cat([x, x], 62), np.concatenate([x, x], 62)),
        (sk.stack([x[0], x[1]]), x),
        (sk.unbind_copy(x, 63), (x[..., 0], x[..., 1])),
        (sk.tril(x), np.tril(deep).reshape(shape)),
        (sk.pixel_shuffle(x, 2), oracles.pixel_shuffle(deep, 2).reshape(*shape[:-3], 1, 4, 4)),
        (sk.index_select(x, 63, [1, 0]), x[..., ::-1]),
        (sk.gather(x, 63, 1 - x % 2), x[..., ::-1]),
        (sk.dequantize(x, np.ones((*shape[:-1], 1)), dim=63, block_size=2), x.astype("f4")),
        (sk.gather_slices(x, 0, shape, offset_dims=range(64), start_index_map=63), x),
    ]:
        assert_all_same(result, wanted)


def test_a_tag_of_64_dims(engine):
    result = sk.reorder(np.arange(6).reshape(2, 3), "ab", "ba" + "1a1b" * 30 + "2b1a")
    assert (result.ndim, result.ravel().tolist()) == (64, [0, 1, 3, 4, 2, 0, 5, 0])


def test_100_000_inputs_and_results(engine):
    x = np.arange(300_000, dtype="i4").reshape(100_000, 3)
    rows = list(x)
    oracles.assert_same(sk.cat(rows), x.ravel())
    oracles.assert_same(sk.stack(rows, 1), x.T)
    oracles.assert_same(np.array(sk.unbind_copy(x)), x)


def test_thousands_of_outs_in_one_array():
    x = np.arange(15_000).reshape(5000, 3)
    for whole in (np.zeros_like(x), np.zeros_like(x, order="F")):
        sk.unbind_copy(x, out=list(whole))
        oracles.assert_same(whole, x)


def test_a_gather_reads_its_input_in_place(engine):
    x = np.broadcast_to(np.arange(5), (2**50, 5))
    rows = np.arange(200) << 42
    for result in (
        sk.index_select(x, 0, rows),
        sk.embedding(x, rows, dtype="f4"),
        sk.gather(x, 0, np.broadcast_to(rows[:, None], (200, 5))),
        sk.gather_slices(x, rows[:, None], (1, 5), offset_dims=1, start_index_map=0, collapsed_slice_dims=0),
    ):
        assert result.tolist() == [[0, 1, 2, 3, 4]] * 200


def peak_of(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


SQUARE = (2048, 4096)
ROWS = np.arange(2048)[::-1]
ONE_PASS = {
    "copy": lambda x, out: sk.copy(x, out=out),
    "view_copy": lambda x, out: sk.view_copy(x, (512, -1), out=out),
    "to_copy": lambda x, out: sk.to_copy(x, "bfloat16", out=out),
    "tril": lambda x, out: sk.tril(x, out=out),
    "cat": lambda x, out: sk.cat([x[:, :7], x[:, 7:]], 1, dtype="f2", out=out),
    "split_copy": lambda x, out: sk.split_copy(x, 3000, 1, out=out),
    "pixel_unshuffle": lambda x, out: sk.pixel_unshuffle(x[None], 2, out=out),
    "index_select": lambda x, out: sk.index_select(x, 0, ROWS, out=out),
    "embedding": lambda x, out: sk.embedding(x, ROWS, dtype="f2", out=out),
    "gather": lambda x, out: sk.gather(x, 0, x.view("i4"), out=out),
    "gather_slices": lambda x, out: sk.gather_slices(
        x, [[0], [9]], (1024, 4096), offset_dims=(1, 2), start_index_map=0, out=out
    ),
    "reorder": lambda x, out: sk.reorder(x, "ab", "bA24a", dtype="u1", scale=ROWS, dim="a", out=out),
    "quantize": lambda x, out: sk.quantize(
        x, np.broadcast_to(np.float32(1), (2048, 128)), dim=1, block_size=32, out=out
    ),
    "dequantize": lambda x, out: sk.dequantize(x.view("i4"), ROWS, dim=0, out=out),
    "rearrange": lambda x, out: sk.rearrange(x, "(h p) (w q) -> (h w) (q p)", p=16, q=8, dtype="float16", out=out),
    "rearrange a list": lambda x, out: sk.rearrange([x, x], "n (h p) w -> p (n w) h", p=4, scale=2, out=out),
    "collate": lambda x, out: sk.collate([x, x[9:, 5:]], "hw", "wh", dtype="float16", scale=2, out=out),
    "pack_int4": lambda x, out: sk.pack_int4(x.T.view(ml_dtypes.int4).T, out=out),
}


@pytest.mark.parametrize("op", ONE_PASS)
def test_no_full_size_temporaries(op):
    x = np.zeros(SQUARE, "f4", order="F")
    result, peak = peak_of(lambda: ONE_PASS[op](x, None))
    assert peak < sum(array.nbytes for array in each(result)) + 4 * MIB
    assert peak_of(lambda: ONE_PASS[op](x, result))[1] < 4 * MIB


@np.errstate(all="ignore")
def attempt(op, arguments):
    try:
        return invoke(op, arguments)
    except (ValueError, TypeError, IndexError):
        return None


@pytest.mark.usefixtures("no_reports")
@pytest.mark.parametrize("op", CALLS)
def test_calls_and_refusals_leak_nothing(op):
    calls = []
    for seed in range(12):
        d = Draw(seed, big_share=0)
        call = CALLS[op](d)
        calls += [call.arguments, {**call.arguments, "out": attempt(op, call.arguments)}]
        calls += [{**call.arguments, name: value} for name, value, _ in d.shuffled(call.faults())[:2]]
    arrays = [value for arguments in calls for value in arguments.values() if isinstance(value, np.ndarray)]
    watched = arrays + [array.dtype for array in arrays]

    def after(rounds):
        for arguments in calls * rounds:
            attempt(op, arguments)
        gc.collect()
        clear_caches()
        return np.array([sys.getrefcount(each) for each in watched]), tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        counts, held = zip(*[after(rounds) for rounds in (3, 10, 10)], strict=True)
    finally:
        tracemalloc.stop()
    assert abs(counts[-1] - counts[0]).max(initial=0) < 20
    # A leak grows in every stretch, whereas one of Python's own tables may grow in one.
    assert min(np.diff(held)) < 4096  # Free lists fill up slowly; a float lost in each good call would be more.


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_a_result_that_does_not_fit_is_a_memory_error():
    script = """
import resource
import numpy as np
import stridekit as sk

x = np.ones((1024, 1024), "f4")
sk.copy(x.T)
with open("/proc/self/statm") as status:
    used = int(status.read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (256 << 20), -1))
for call in (
    lambda: sk.expand_copy(x, (256, -1, -1)),
    lambda: sk.cat([x] * 256),
    lambda: sk.unbind_copy(np.broadcast_to(x, (256, 1024, 1024))),
    lambda: sk.embedding(x, np.zeros(1 << 18, "i1")),
    lambda: sk.reorder(x, "ab", "aB262144b"),
    lambda: sk.empty(1 << 28),
):
    try:
        call()
    except MemoryError as error:
        print(str(error).partition(":")[0], sk.cat([x] * 16).all())
"""
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True, timeout=300)
    ops = ["expand_copy", "cat", "unbind_copy", "embedding", "reorder", "empty"]
    assert done.stdout.splitlines() == [f"{op} True" for op in ops], done.stderr


@pytest.mark.parametrize("shape", [(150_001,), (301, 499)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_large_join_of_narrow_parts_of_mixed_dtypes(shape, order):
    values = np.random.default_rng(0).integers(0, 200, (4, *shape))
    parts = [part.astype(dtype) for part, dtype in zip(values, ("f4", "i2", "u1", "f8"), strict=True)]
    expected = np.stack(parts, -1)
    out = np.full(expected.shape, -1.0, order=order)[::-1]
    assert np.array_equal(sk.stack(parts, -1, out=out), expected)
    assert np.array_equal(sk.cat([part[..., None] for part in parts], -1), expected)
