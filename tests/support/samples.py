"""One plain call of each op that only moves data, beside the NumPy expression for it."""

import numpy as np
import oracles

import stridekit as sk

SHAPE = (4, 2, 6)
INDEX = np.arange(12).reshape(2, 2, 3) % 4
STARTS = np.array([[2, 1], [0, 4]])
CROPS = {"slice_sizes": (2, 2, 2), "offset_dims": (1, 2, 3), "start_index_map": (0, 2)}

# The op's other arguments, and the result, for an `x` of shape SHAPE.
MOVES = {
    "copy": ({}, lambda x: x),
    "as_strided_copy": (
        {"size": (3, 2), "stride": (7, -1), "storage_offset": 1},
        lambda x: x.ravel()[[1, 0, 8, 7, 15, 14]].reshape(3, 2),
    ),
    "permute_copy": ({"dims": (2, 0, 1)}, lambda x: x.transpose(2, 0, 1)),
    "transpose_copy": ({"dim0": 0, "dim1": 2}, lambda x: x.T),
    "expand_copy": ({"size": (2, -1, -1, -1)}, lambda x: np.broadcast_to(x, (2, *SHAPE))),
    "view_copy": ({"size": (3, -1)}, lambda x: x.reshape(3, -1)),
    "squeeze_copy": ({"dim": 1}, lambda x: x),
    "unsqueeze_copy": ({"dim": 1}, lambda x: x[:, None]),
    "select_copy": ({"dim": 1, "index": -1}, lambda x: x[:, -1]),
    "slice_copy": ({"dim": 2, "start": 4, "end": 0, "step": -2}, lambda x: x[..., 4:0:-2]),
    "diagonal_copy": ({"offset": 1, "dim1": 0, "dim2": 2}, lambda x: x.diagonal(1, 0, 2)),
    "tril": ({"diagonal": 1}, lambda x: oracles.triangle(x, 1, upper=False)),
    "triu": ({"diagonal": 1}, lambda x: oracles.triangle(x, 1, upper=True)),
    "flip": ({"dims": (0, 2)}, lambda x: x[::-1, :, ::-1]),
    "tile": ({"dims": (2, 1)}, lambda x: x[:, [0, 1, 0, 1]]),
    "repeat_interleave": ({"repeats": [1, 2], "dim": 1}, lambda x: x[:, [0, 1, 1]]),
    "roll": ({"shifts": 1, "dims": 0}, lambda x: x[[3, 0, 1, 2]]),
    "pad": ({"widths": {0: (1, 2)}, "mode": "reflect"}, lambda x: x[[1, 0, 1, 2, 3, 2, 1]]),
    "cat": ({"dim": 1}, lambda x: x[:, [0, 1, 0, 1]]),
    "stack": ({"dim": 3}, lambda x: x[..., None].repeat(2, 3)),
    "split_copy": ({"split_size": 4, "dim": 2}, lambda x: (x[..., :4], x[..., 4:])),
    "split_with_sizes_copy": ({"split_sizes": (1, 0, 3), "dim": 0}, lambda x: (x[:1], x[:0], x[1:])),
    "unbind_copy": ({"dim": 1}, lambda x: (x[:, 0], x[:, 1])),
    "pixel_shuffle": ({"upscale_factor": 2}, lambda x: oracles.pixel_shuffle(x, 2)),
    "pixel_unshuffle": ({"downscale_factor": 2}, lambda x: oracles.pixel_unshuffle(x, 2)),
    "to_copy": ({}, lambda x: x),
    "to_dim_order_copy": ({"dim_order": (0, 1, 2)}, lambda x: x),
    "index_select": ({"dim": 2, "index": np.array([5, -6, 5])}, lambda x: x[..., [5, 0, 5]]),
    "embedding": ({"indices": INDEX}, lambda x: x[:, 0][INDEX]),
    "gather": ({"dim": 0, "index": INDEX}, lambda x: oracles.gather(x, 0, INDEX)),
    "gather_slices": ({"start_indices": STARTS, **CROPS}, lambda x: oracles.gather_slices(x, STARTS, **CROPS)),
    "reorder": ({"src": "abc", "dst": "cAb3a"}, lambda x: oracles.reorder(x, "abc", "cAb3a", {"a": 4, "b": 2, "c": 6})),
}


def move(op, x, **changes):
    first = [x, x] if op in ("cat", "stack") else x[:, 0] if op == "embedding" else x
    return getattr(sk, op)(first, **{**MOVES[op][0], **changes})


def expected(op, x):
    if x.dtype.kind == "T":  # Older NumPys corrupt these strings when they index them with arrays.
        return mapped(lambda result: result.astype(x.dtype), MOVES[op][1](np.array(x.tolist())))
    return MOVES[op][1](x)


def each(result):
    """The one array or the several that an op takes or gives."""
    return result if isinstance(result, tuple) else (result,)


def mapped(function, result):
    return tuple(map(function, result)) if isinstance(result, tuple) else function(result)


def assert_all_same(result, wanted):
    for one, other in zip(each(result), each(wanted), strict=True):
        oracles.assert_same(one, other)
