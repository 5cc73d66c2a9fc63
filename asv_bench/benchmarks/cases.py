"""The jobs that asv and `make bench` time, by group and name. Each is made only when it is called."""

import numpy as np

import stridekit as sk

from . import families
from .jobs import Job, indices, mask, sample, shuffled

IMAGENET = {"scale": np.float32([0.0171, 0.0175, 0.0174]), "shift": np.float32([-2.12, -2.04, -1.80]), "dim": "c"}


def _scales(*shape):
    return np.asarray(sample(shape) / np.float32(200) + np.float32(0.5))


def _crops(shape, count, height, width, dtype):
    starts = np.stack([indices(count, shape[0] - height), indices(count, shape[1] - width)], 1)
    sizes = (height, width, shape[2])
    return Job("gather_slices", sample(shape, dtype), starts, sizes, offset_dims=(1, 2, 3), start_index_map=(0, 1))


def _placed(shape, dim, dtype="float32"):
    return Job("index_copy", sample(shape, dtype), dim, shuffled((shape[dim],)), sample(shape, dtype))


def _several(count, shape, dtype="float32"):
    return [sample(shape, dtype) for _ in range(count)]


def _ragged(count, longest, *inner, dtype="float32"):
    return [sample((length + 1, *inner), dtype) for length in indices(count, longest)]


PATCHES = "b c (h p) (w q) -> b (h w) (c p q)"

LAYOUT = {
    "transpose f32": lambda: Job("transpose_copy", sample((3500, 4200)), 0, 1),
    "transpose f64, power of two": lambda: Job("transpose_copy", sample((2048, 4096), "f8"), 0, 1),
    "transpose u8": lambda: Job("transpose_copy", sample((5003, 3989), "u1"), 0, 1),
    "transpose f32, in cache": lambda: Job("transpose_copy", sample((400, 600)), 0, 1),
    "Fortran volume u16": lambda: Job("copy", sample((320, 240, 200), "u2").T),
    "HWC to CHW u8": lambda: Job("permute_copy", sample((1440, 2560, 3), "u1"), (2, 0, 1)),
    "CHW to HWC f32": lambda: Job("permute_copy", sample((3, 1200, 1600)), (1, 2, 0)),
    "turn an RGB image": lambda: Job("permute_copy", sample((1500, 2000, 3), "u1"), (1, 0, 2)),
    "channels last f32": lambda: Job("to_dim_order_copy", sample((16, 96, 64, 80)), (0, 2, 3, 1)),
    "split heads f16": lambda: Job("permute_copy", sample((4, 3000, 12, 80), "f2"), (0, 2, 1, 3)),
    "rank 6 f32": lambda: Job("permute_copy", sample((12, 17, 15, 20, 11, 22)), (4, 1, 5, 0, 3, 2)),
    "flatten a transpose": lambda: Job("view_copy", sample((2500, 3000)).T, (7_500_000,)),
    "BGR to RGB u8": lambda: Job("slice_copy", sample((1440, 2560, 3), "u1"), 2, None, None, -1),
    "one channel of four": lambda: Job("select_copy", sample((2000, 3000, 4), "u1"), 2, 3),
    "stack planes u8": lambda: Job("stack", _several(4, (1440, 2560), "u1"), 2),
    "cat point features": lambda: Job("cat", [sample((800_000, width)) for width in (3, 3, 2, 1)], 1),
    "unbind stereo i16": lambda: Job("unbind_copy", sample((8_000_000, 2), "i2"), 1),
    "split boxes and scores": lambda: Job("split_with_sizes_copy", sample((1_000_000, 7)), (4, 1, 2), 1),
    "pixel_shuffle f32": lambda: Job("pixel_shuffle", sample((2, 48, 256, 384)), 4),
    "pixel_unshuffle u8": lambda: Job("pixel_unshuffle", sample((6, 3, 720, 1280), "u1"), 2),
    "ViT patches of 14": lambda: Job("rearrange", sample((32, 3, 224, 224)), PATCHES, p=14, q=14),
    "mirror an RGB image": lambda: Job("flip", sample((1440, 2560, 3), "u1"), (1,)),
    "upsample rows u8": lambda: Job("repeat_interleave", sample((2000, 3000), "u1"), 2, 1),
    "diagonals of 3x3 f64": lambda: Job("diagonal_copy", sample((600_000, 3, 3), "f8"), 0, 1, 2),
}

BULK = {
    "copy 100 MB": lambda: Job("copy", sample((25_000_000,))),
    "crop columns": lambda: Job("slice_copy", sample((3000, 5000)), 1, 250, 4750, 1),
    "sliding windows": lambda: Job("as_strided_copy", sample((3_000_000,)), (23_000, 512), (128, 1)),
    "expand a row": lambda: Job("expand_copy", sample((1, 768)), (20_000, 768)),
    "squeeze": lambda: Job("squeeze_copy", sample((1, 3000, 1, 2000))),
    "unsqueeze": lambda: Job("unsqueeze_copy", sample((3, 720, 1280)), 0),
    "stack a batch": lambda: Job("stack", _several(48, (3, 256, 256)), 0),
    "grow a KV cache": lambda: Job("cat", [sample((2, 16, length, 96), "f2") for length in (3000, 1)], 2),
    "cat 10,000 rows": lambda: Job("cat", _several(10_000, (1, 24)), 0),
    "pad spectrograms": lambda: Job("collate", _ragged(64, 1600, 80)),
    "split QKV": lambda: Job("split_copy", sample((4000, 3072)), 1024, 1),
    "tile a texture": lambda: Job("tile", sample((500, 600)), (6, 5)),
    "shift windows": lambda: Job("roll", sample((32, 56, 56, 96)), (-3, -3), (1, 2)),
    "pad feature maps": lambda: Job("pad", sample((16, 64, 96, 96)), ((0, 0), (0, 0), (1, 1), (1, 1)), "constant"),
    "reflect an image": lambda: Job("pad", sample((3, 1440, 2560)), ((0, 0), (16, 16), (16, 16)), "reflect"),
    "tril": lambda: Job("tril", sample((3200, 3200))),
    "triu of a batch": lambda: Job("triu", sample((60, 400, 400)), 1),
}

GATHER = {
    "embed tokens": lambda: Job("embedding", sample((32_000, 1024), "f2"), indices((8, 2048), 32_000)),
    "embed ids": lambda: Job("embedding", sample((2_000_000, 24)), indices(400_000, 2_000_000)),
    "shuffle f32": lambda: Job("index_select", sample((20_000_000,)), 0, indices(3_000_000, 20_000_000)),
    "select columns": lambda: Job("index_select", sample((10_000, 1500)), 1, indices(400, 1500)),
    "colour map u8": lambda: Job("index_select", sample((256, 4), "u1"), 0, indices(2_500_000, 256)),
    "gather in rows": lambda: Job("gather", sample((5000, 800)), 1, indices((5000, 800), 800)),
    "gather in columns": lambda: Job("gather", sample((1500, 1200)), 0, indices((1500, 1200), 1500)),
    "expand run lengths": lambda: Job("repeat_interleave", sample((2_000_000,)), indices(2_000_000, 6), 0),
    "random crops u8": lambda: _crops((3000, 4000, 3), 128, 224, 224, "u1"),
}

WRITE = {
    "place rows": lambda: _placed((12_000, 1024), 0),
    "place f64": lambda: _placed((3_000_000,), 0, "f8"),
    "place columns": lambda: _placed((6000, 900), 1),
    "scatter in rows": lambda: Job("scatter", sample((5000, 800)), 1, shuffled((5000, 800), 1), sample((5000, 800))),
    "pick pairs": lambda: Job("index", sample((3000, 2000)), (indices(2_000_000, 3000), indices(2_000_000, 2000))),
    "filter f32": lambda: Job("index", sample((12_000_000,)), mask(12_000_000, 0.4)),
    "filter points": lambda: Job("index", sample((1_500_000, 3)), mask(1_500_000, 0.8)),
    "where f32": lambda: Job("where", mask((2500, 2500), 0.5), sample((2500, 2500)), sample((2500,))),
    "mask an RGB image": lambda: Job("where", mask((1440, 2560, 1), 0.5), sample((1440, 2560, 3), "u1"), 0),
}

# They have no `out`, and so are not among the groups.
ASSIGNMENTS = {
    "small": lambda: Job("assign", sample((12, 10)), indices(4, 12), sample((4, 10))),
    "one token of a KV cache": lambda: Job("assign", sample((8, 4096, 128), "f2"), np.s_[:, [7]], sample((128,), "f2")),
    "rows": lambda: Job("assign", sample((1_000_000, 24)), indices(400_000, 1_000_000), sample((400_000, 24))),
    "fill by a mask": lambda: Job("assign", sample((3000, 4000)), mask((3000, 4000), 0.3), 0),
}

CONVERT = {
    "f32 to f16": lambda: Job("to_copy", sample((12_000_000,)), "float16"),
    "bf16 to f32": lambda: Job("to_copy", sample((12_000_000,), "bfloat16"), "float32"),
    "transposed f32 to bf16": lambda: Job("to_copy", sample((3072, 4608)).T, "bfloat16"),
    "big-endian Fortran to f32": lambda: Job("to_copy", sample((256, 256, 180), ">i2").T, "float32"),
    "normalise images": lambda: Job(
        "reorder", sample((24, 256, 256, 3), "u1"), "nhwc", "nchw", dtype="float32", **IMAGENET
    ),
    "collate images": lambda: Job(
        "collate", _several(64, (224, 224, 3), "u1"), "hwc", "chw", dtype="float32", **IMAGENET
    ),
    "to nChw16c": lambda: Job("reorder", sample((16, 120, 48, 48)), "nchw", "nChw16c"),
    "nChw8c to nChw16c": lambda: Job("reorder", sample((16, 15, 48, 48, 8)), "nChw8c", "nChw16c", sizes={"c": 120}),
    "block weights i8": lambda: Job("reorder", sample((768, 1024, 3, 3), "i1"), "oihw", "OIhw4i16o4i"),
    "quantize by channel": lambda: Job("quantize", sample((3072, 4096)), _scales(3072), 0, "int8", dim=0),
    "quantize by block": lambda: Job(
        "quantize", sample((2048, 4096)), _scales(2048, 32), 0, "int8", dim=1, block_size=128
    ),
    "quantize with its scales": lambda: Job("quantize_dynamic", sample((3072, 4096)), "int8", dim=1, block_size=32),
    "quantize to packed int4": lambda: Job(
        "quantize_dynamic", sample((3072, 4096), "bfloat16"), "int4", dim=1, block_size=32, packed=True
    ),
    "dequantize": lambda: Job("dequantize", sample((3072, 4096), "u1"), _scales(), 128),
    "pack int4": lambda: Job("pack_int4", sample((4096, 4096), "uint4")),
    "unpack int4": lambda: Job("unpack_int4", sample((4096 * 2048,), "u1"), (4096, 4096), "uint4"),
}

SMALL = {
    "copy": lambda: Job("copy", sample((12, 10)).T),
    "as_strided_copy": lambda: Job("as_strided_copy", sample((64,)), (7, 16), (8, 1)),
    "permute_copy": lambda: Job("permute_copy", sample((28, 28, 3), "u1"), (2, 0, 1)),
    "transpose_copy": lambda: Job("transpose_copy", sample((48, 40)), 0, 1),
    "expand_copy": lambda: Job("expand_copy", sample((1, 12)), (10, 12)),
    "view_copy": lambda: Job("view_copy", sample((12, 10)), (4, 30)),
    "squeeze_copy": lambda: Job("squeeze_copy", sample((1, 12, 10))),
    "unsqueeze_copy": lambda: Job("unsqueeze_copy", sample((12, 10)), 1),
    "select_copy": lambda: Job("select_copy", sample((12, 10)), 1, 3),
    "slice_copy": lambda: Job("slice_copy", sample((12, 10)), 1, 2, 8, 2),
    "diagonal_copy": lambda: Job("diagonal_copy", sample((12, 12)), 0, 0, 1),
    "tril": lambda: Job("tril", sample((12, 12))),
    "triu": lambda: Job("triu", sample((12, 12))),
    "flip": lambda: Job("flip", sample((12, 10)), (1,)),
    "tile": lambda: Job("tile", sample((4, 5)), (3, 2)),
    "repeat_interleave": lambda: Job("repeat_interleave", sample((12, 5)), 2, 1),
    "roll": lambda: Job("roll", sample((12, 10)), (3,), (1,)),
    "pad": lambda: Job("pad", sample((10, 8)), ((1, 1), (1, 1)), "constant"),
    "cat": lambda: Job("cat", _several(2, (4, 6)), 1),
    "stack": lambda: Job("stack", _several(5, (12,)), 0),
    "split_copy": lambda: Job("split_copy", sample((4, 12)), 4, 1),
    "split_with_sizes_copy": lambda: Job("split_with_sizes_copy", sample((12, 7)), (4, 1, 2), 1),
    "unbind_copy": lambda: Job("unbind_copy", sample((12, 3)), 1),
    "pixel_shuffle": lambda: Job("pixel_shuffle", sample((1, 8, 6, 6)), 2),
    "pixel_unshuffle": lambda: Job("pixel_unshuffle", sample((1, 2, 12, 12)), 2),
    "to_copy": lambda: Job("to_copy", sample((12, 10)), "float16"),
    "to_dim_order_copy": lambda: Job("to_dim_order_copy", sample((1, 3, 8, 8)), (0, 2, 3, 1)),
    "index_select": lambda: Job("index_select", sample((12, 10)), 1, indices(4, 10)),
    "embedding": lambda: Job("embedding", sample((500, 256)), indices(2, 500)),
    "gather": lambda: Job("gather", sample((12, 10)), 1, indices((12, 3), 10)),
    "index": lambda: Job("index", sample((12, 10)), mask((12, 10), 0.5)),
    "index_copy": lambda: _placed((12, 10), 0),
    "scatter": lambda: Job("scatter", sample((12, 10)), 1, shuffled((12, 10), 1), sample((12, 10))),
    "where": lambda: Job("where", mask((12, 10), 0.5), sample((12, 10)), sample((12, 10))),
    "gather_slices": lambda: _crops((16, 16, 3), 2, 4, 4, "u1"),
    "reorder": lambda: Job("reorder", sample((8, 8, 3), "u1"), "hwc", "chw", dtype="float32", **IMAGENET),
    "rearrange": lambda: Job("rearrange", sample((1, 3, 8, 8)), PATCHES, p=4, q=4),
    "collate": lambda: Job("collate", _ragged(8, 20, dtype="i8")),
    "quantize": lambda: Job("quantize", sample((12, 10)), _scales(), 0, "int8"),
    "quantize_dynamic": lambda: Job("quantize_dynamic", sample((4, 32)), "int8", dim=1, block_size=32),
    "dequantize": lambda: Job("dequantize", sample((12, 10), "u1"), _scales(), 128),
    "pack_int4": lambda: Job("pack_int4", sample((12, 10), "uint4")),
    "unpack_int4": lambda: Job("unpack_int4", sample((60,), "u1"), (12, 10), "uint4"),
}

# From each of the sweep's families, three jobs between 100 KB and 60 MB.
DRAWN = families.makers(seed=0, each=3)

LARGE = LAYOUT | BULK | GATHER | WRITE | CONVERT
GROUPS = {"layout": LAYOUT, "bulk": BULK, "gather": GATHER, "write": WRITE, "convert": CONVERT, "small": SMALL}
GROUPS["drawn"] = DRAWN

# For `numpy` and `stridekit.numpy`, on float32 arrays of about n × n elements.
SIDES = {"small": 12, "large": 1800}
NUMPY_FUNCTIONS = {
    "ascontiguousarray": lambda n: Job("ascontiguousarray", sample((n, n)).T),
    "asfortranarray": lambda n: Job("asfortranarray", sample((n, n))),
    "copy": lambda n: Job("copy", sample((n, n))[:, ::-1]),
    "array": lambda n: Job("array", _several(4, (n // 2, n // 2))),
    "asarray": lambda n: Job("asarray", sample((n, n)).T, np.float64),
    "asanyarray": lambda n: Job("asanyarray", sample((n, n)), None, "F"),
    "reshape": lambda n: Job("reshape", sample((n, n)).T, (2, -1)),
    "ravel": lambda n: Job("ravel", sample((n, n)).T),
    "copyto": lambda n: Job("copyto", sample((n, n)), sample((n, n)).T),
    "astype": lambda n: Job("astype", sample((n, n)), np.float16),
    "concatenate": lambda n: Job("concatenate", _several(3, (n * n // 9, 3)), 1),
    "concat": lambda n: Job("concat", _several(4, (n // 2, n))),
    "stack": lambda n: Job("stack", _several(3, (n // 2, n)), -1),
    "hstack": lambda n: Job("hstack", _several(2, (n, n // 2))),
    "vstack": lambda n: Job("vstack", _several(2, (n // 2, n))),
    "dstack": lambda n: Job("dstack", _several(4, (n // 2, n // 2))),
    "column_stack": lambda n: Job("column_stack", _several(3, (n * n // 3,))),
    "take": lambda n: Job("take", sample((n, n)), indices(n, n), 1),
    "take_along_axis": lambda n: Job("take_along_axis", sample((n, n)), indices((n, n), n), 1),
    "put_along_axis": lambda n: Job("put_along_axis", sample((n, n)), shuffled((n, n), 1), sample((n, n)), 1),
    "where": lambda n: Job("where", mask((n, n), 0.5), sample((n, n)), sample((n,))),
    "putmask": lambda n: Job("putmask", sample((n, n)), mask((n, n), 0.5), sample((n, n))),
    "nonzero": lambda n: Job("nonzero", mask((n, n), 0.5)),
    "choose": lambda n: Job("choose", indices((n, n), 3), _several(3, (n, n))),
    "compress": lambda n: Job("compress", mask(n, 0.5), sample((n, n)), 1),
    "tril": lambda n: Job("tril", sample((n, n))),
    "triu": lambda n: Job("triu", sample((n, n))),
    "tile": lambda n: Job("tile", sample((n // 2, n // 3)), (2, 3)),
    "repeat": lambda n: Job("repeat", sample((n, n // 2)), 2, 1),
    "roll": lambda n: Job("roll", sample((n, n)), (3, -5), (0, 1)),
    "pad": lambda n: Job("pad", sample((n, n)), 2),
}

# One job for each family of kernels, with a result of about `kb` kilobytes.
FAMILIES = {
    "copy": lambda kb: Job("copy", sample((kb, 250))),
    "transpose": lambda kb: Job("transpose_copy", sample((round(kb**0.5 * 14), round(kb**0.5 * 18))), 0, 1),
    "deinterleave": lambda kb: Job("permute_copy", sample((kb, 333, 3), "u1"), (2, 0, 1)),
    "join": lambda kb: Job("cat", _several(2, (kb * 25, 5)), 1),
    "triangle": lambda kb: Job("tril", sample((kb // 10, 50, 50))),
    "gather": lambda kb: Job("embedding", sample((kb * 4, 64)), indices(kb * 4, kb * 4)),
    "convert": lambda kb: Job("to_copy", sample((kb, 500)), "float16"),
}


def planned_reorder(side):
    """A `Reorder` that normalises one image, and its input."""
    src, dst = (sk.Layout(tag, h=side, w=side, c=3) for tag in ("hwc", "chw"))
    return sk.Reorder(src, dst, "uint8", dtype="float32", **IMAGENET), sample(src.shape, "u1")
