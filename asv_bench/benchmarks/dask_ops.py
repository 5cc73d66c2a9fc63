"""The Dask backend beside plain `dask.array`, on chunks that are already in memory."""

import dask.array as da
import numpy as np

import stridekit as sk

from .jobs import indices, sample

MEAN = np.float32([0.485, 0.456, 0.406])


def persisted(array, chunks):
    return da.from_array(array, chunks, name=False).persist()


def permute():
    x = persisted(sample((4096, 4096)), 1024)
    # Dask's transpose only makes views, so the copy is what lays them out.
    return sk.permute_copy(x, (1, 0)), x.T.map_blocks(np.ascontiguousarray)


def convert():
    x = persisted(sample((4096, 4096)), 1024)
    return sk.to_copy(x, "float16"), x.astype("float16")


def quantize():
    x = persisted(sample((4096, 4096)), 1024)
    return sk.quantize(x, 0.5), da.clip(da.rint(x / np.float32(0.5)), -128, 127).astype("int8")


def pixel_shuffle():
    x = persisted(sample((16, 12, 270, 480)), (1, 12, 270, 480))
    cells = x.reshape(16, 3, 2, 2, 270, 480).transpose(0, 1, 4, 2, 5, 3)
    return sk.pixel_shuffle(x, 2), cells.reshape(16, 3, 540, 960)


def reorder():
    x = persisted(sample((16, 720, 1280, 3), "uint8"), (1, 720, 1280, 3))
    plain = (x.astype("float32") * np.float32(1 / 255) - MEAN).transpose(0, 3, 1, 2).map_blocks(np.ascontiguousarray)
    return sk.reorder(x, "nhwc", "nchw", dtype="float32", scale=1 / 255, shift=-MEAN, dim="c"), plain


def embedding():
    weight, tokens = persisted(sample((50_000, 256)), -1), persisted(indices(65_536, 50_000), 4096)
    return sk.embedding(weight, tokens), weight[tokens]


CASES = {case.__name__: case for case in (permute, convert, quantize, pixel_shuffle, reorder, embedding)}
LIBRARIES = ["stridekit", "dask.array"]


class DaskOps:
    params = (list(CASES), LIBRARIES)
    param_names = ("op", "library")

    def setup(self, op, library):
        self.lazy = CASES[op]()[LIBRARIES.index(library)]

    def time_chunks(self, op, library):
        self.lazy.persist()  # Not `compute`, whose joining of the chunks would hide the op.
