"""A reorder on two worker processes, of more than their memory limits together. A program of its own, since a cluster
leaves threads behind, which the tests that fork must not meet."""

import tempfile

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import stridekit as sk

LIMIT = 300 * 2**20
FRAMES, FRAME = 208, (1024, 1024, 3)


def frames(numbers):
    first = np.random.default_rng(0).integers(256, size=FRAME, dtype=np.uint8)
    return first + numbers.astype(np.uint8)[:, None, None, None]


def is_right(chunk, numbers):
    right = np.array_equal(chunk[:, 0, ..., :3], frames(numbers)) and not chunk[..., 3].any()
    return np.full(len(numbers), right)


def main():
    numbers = da.arange(FRAMES, chunks=2)
    video = da.blockwise(frames, "nhwc", numbers, "n", new_axes=dict(zip("hwc", FRAME, strict=True)), dtype="uint8")
    packed = sk.reorder(video, "nhwc", "nChw4c")
    assert video.nbytes > 2 * LIMIT and packed.shape == (FRAMES, 1, 1024, 1024, 4)
    verdicts = da.blockwise(is_right, "n", packed, "nChwc", numbers, "n", concatenate=True, meta=np.empty(0, bool))
    on_loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        tempfile.TemporaryDirectory() as scratch,
        LocalCluster(
            n_workers=2, threads_per_worker=1, memory_limit=LIMIT, local_directory=scratch, **on_loopback
        ) as cluster,
        Client(cluster) as client,
    ):
        workers = set(client.nthreads())
        assert verdicts.compute().tolist() == [True] * FRAMES
        assert len(workers) == 2 and set(client.nthreads()) == workers, "a worker was restarted"
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


if __name__ == "__main__":
    main()
