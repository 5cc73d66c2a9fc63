"""A data loader whose forked workers collate random crops into float32 NCHW batches in shared memory."""

import mmap
import multiprocessing
from collections.abc import Callable

import numpy as np
from race import race

import stridekit as sk

WORKERS, BATCHES, BATCH, SIDE, CROP = 2, 4, 16, 256, 224
SCALE = np.float32(1 / 255)

images = np.random.default_rng(0).integers(0, 256, (64, SIDE, SIDE, 3), np.uint8)
shape = (2, BATCHES, BATCH, 3, CROP, CROP)
our_batches, numpys_batches = np.ndarray(shape, np.float32, mmap.mmap(-1, 4 * int(np.prod(shape))))


def random_corners(number: int) -> np.ndarray:
    """An (image, top, left) for each sample of a batch."""
    return np.random.default_rng(number).integers(0, [len(images), SIDE - CROP + 1, SIDE - CROP + 1], (BATCH, 3))


def collate_with_stridekit(number: int) -> None:
    crops = sk.gather_slices(
        images,
        random_corners(number),
        (1, CROP, CROP, 3),
        offset_dims=(1, 2, 3),
        collapsed_slice_dims=(0,),
        start_index_map=(0, 1, 2),
    )
    sk.reorder(crops, "nhwc", "nchw", scale=SCALE, out=our_batches[number])


def collate_with_numpy(number: int) -> None:
    crops = np.stack([images[n, top : top + CROP, left : left + CROP] for n, top, left in random_corners(number)])
    np.multiply(crops.transpose(0, 3, 1, 2), SCALE, out=numpys_batches[number])


# The workers already share out the cores, so each keeps to one thread.
with multiprocessing.get_context("fork").Pool(WORKERS, sk.set_num_threads, (1,)) as pool:

    def load(collate: Callable[[int], None], batches: np.ndarray) -> np.ndarray:
        pool.map(collate, range(BATCHES))
        return batches

    race(
        "Collate 64 random crops in 2 forked workers",
        lambda: load(collate_with_stridekit, our_batches),
        lambda: load(collate_with_numpy, numpys_batches),
    )
