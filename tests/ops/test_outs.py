"""An `out` whose memory is not all its own: records with gaps, maps of one file, and tiles of one array."""

import mmap
import os
import random
import sys

import numpy as np
import pytest
from draws import GAPPED
from oracles import assert_same, leaves
from processes import linux_only
from samples import MOVES, SHAPE, assert_all_same, each, expected, mapped, move

import stridekit as sk
from stridekit.ops._support import overlap


def filled(shape, dtype, byte):
    return np.full((*shape, dtype.itemsize), byte, np.uint8).view(dtype)[..., 0]


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
@pytest.mark.parametrize("dtype", GAPPED, ids=["aligned", "picked", "nested", "dropped", "nested and dropped"])
@pytest.mark.parametrize("op", MOVES)
def test_the_gaps_of_a_record_are_kept(op, dtype, backend):
    x = np.random.default_rng(0).integers(0, 100, (*SHAPE, dtype.itemsize), np.uint8).view(dtype)[..., 0]
    wanted = expected(op, x)
    outs = mapped(lambda result: filled(result.shape, dtype, 200), wanted)
    with sk.use_backend(backend):
        assert_all_same(move(op, x, out=outs), wanted)
    for out in each(outs):
        gaps = out.nbytes - sum(field.nbytes for field in leaves(out))
        assert (out.base == 200).sum() == gaps


@pytest.mark.parametrize("middle", ["f4", "O"])
@pytest.mark.parametrize("last", ["f4", "O"])
def test_a_cast_into_some_fields_keeps_the_others(middle, last):
    table = np.full(3, 7, f"f4,{middle},{last}")
    sk.to_copy(np.zeros(3, "f4,f4"), out=table[["f0", "f2"]])
    assert table.tolist() == [(0, 7, 0)] * 3


def two_maps(path, kind):
    """Of 64×64 integers. The second begins a page into the file, and goes by another name."""
    np.arange(3 * mmap.ALLOCATIONGRANULARITY + 4096, dtype="i4").tofile(path)
    os.link(path, other := path.with_name("other"))
    skip = mmap.ALLOCATIONGRANULARITY
    if kind == "memmap":
        whole = np.memmap(path, "i4", "r+")[skip // 4 :][:4096].reshape(64, 64)
        return whole, np.memmap(other, "i4", "r", skip, (64, 64))
    with open(path, "r+b") as file:
        first, second = mmap.mmap(file.fileno(), 0), mmap.mmap(file.fileno(), 0, offset=skip)
    return np.ndarray((64, 64), "i4", first, skip), np.frombuffer(memoryview(second), "i4", 4096).reshape(64, 64)


@pytest.mark.parametrize("kind", ["memmap", "mmap"])
@pytest.mark.parametrize(
    ("call", "oracle"),
    [
        (lambda x, out: sk.transpose_copy(x, 0, 1, out=out), lambda x: x.T),
        (lambda x, out: sk.copy(np.lib.stride_tricks.as_strided(x)[::-1], out=out), lambda x: x[::-1]),
        (lambda x, out: sk.cat([np.asarray(x[32:]), np.asarray(x[:32])], out=out), lambda x: np.roll(x, 32, 0)),
        (lambda x, out: sk.index_select(x, 0, np.arange(64)[::-1], out=out), lambda x: x[::-1]),
        (lambda x, out: sk.split_copy(x, 32, out=[out[32:], out[:32]]), lambda x: np.roll(x, 32, 0)),
    ],
)
def test_two_maps_of_one_file_overlap(call, oracle, kind, tmp_path):
    out, x = two_maps(tmp_path / "file", kind)
    wanted = oracle(np.array(x))
    call(x, out)
    assert_same(np.asarray(out), wanted)


def test_maps_where_the_system_does_not_name_their_files(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    first, second = two_maps(tmp_path / "file", "memmap")
    elsewhere = np.memmap(tmp_path / "another", "i4", "w+", shape=(64, 64))
    nameless = np.frombuffer(mmap.mmap(-1, 256), "i4")
    view = sk.get_backend("cpu").view
    assert overlap.overlaps(view(first), view(second))
    assert not overlap.overlaps(view(first[:9]), view(first[9:]))
    is_unknown = os.stat(elsewhere.filename).st_ino == 0  # As under Wine.
    assert overlap.overlaps(view(np.asarray(first)), view(elsewhere.T)) == is_unknown
    sk.unbind_copy(np.eye(3, 64, dtype="i4"), out=[first[0], elsewhere[0], nameless])
    assert first[0, 0] == elsewhere[0, 1] == nameless[2] == 1


@linux_only
def test_maps_overlap_only_where_they_share_bytes(tmp_path):
    first, second = two_maps(tmp_path / "file", "mmap")
    elsewhere = np.memmap(tmp_path / "another", "i4", "w+", mmap.ALLOCATIONGRANULARITY, (64, 64))
    with pytest.raises(ValueError, match=r"out\[0\] and out\[1\] overlap"):
        sk.unbind_copy(np.ones((2, 64), "i4"), out=[first[3], second[:, 5]])
    sk.unbind_copy(np.ones((3, 64), "i4"), out=[first[:, 3], second[:, 5], elsewhere[:, 3]])
    view = sk.get_backend("cpu").view
    assert not overlap.overlaps(view(first), view(elsewhere))  # Else a file would be copied to another through RAM.


def test_the_tiles_of_a_mosaic_need_no_test_for_each_pair(monkeypatch):
    tiles = np.arange(30 * 20 * 18).reshape(600, 2, 3, 3)
    mosaic = np.zeros((30, 2, 20, 3, 3), int)
    monkeypatch.delattr(np, "shares_memory")
    sk.unbind_copy(tiles, out=[mosaic[row, :, column] for row in range(30) for column in range(20)])
    assert_same(mosaic.swapaxes(1, 2).reshape(tiles.shape), tiles)


def test_boxes_of_one_array_are_refused_just_where_they_meet():
    rng, whole = random.Random(0), np.zeros((9, 8, 7), "i2")
    for _ in range(500):
        corners = [[rng.randrange(n - 2) for n in whole.shape] for _ in range(rng.randint(2, 5))]
        steps = [rng.choice([1, 1, 2]) for _ in range(3)]
        outs = [
            whole[tuple(slice(at, at + step + 1, step) for at, step in zip(c, steps, strict=True))] for c in corners
        ]
        outs = [out[::-1] if rng.random() < 0.2 else out for out in outs]
        meet = any(np.shares_memory(a, b) for place, a in enumerate(outs) for b in outs[:place])
        try:
            sk.unbind_copy(np.ones((len(outs), 2, 2, 2), "i2"), out=outs)
        except ValueError:
            assert meet
        else:
            assert not meet
