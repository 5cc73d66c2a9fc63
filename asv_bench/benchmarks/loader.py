"""A whole `DataLoader` of two workers. In every way that is timed, a batch never changes after it is handed out.

Decoded images and JPEGs become normalised float32 NCHW batches, and ragged dicts of tokens become padded ones.
`python -m benchmarks.loader` prints the same figures without asv.
"""

import functools
import io
import time

import numpy as np
import psutil

import stridekit as sk

from .cases import IMAGENET
from .jobs import sample

try:
    import torch
    from PIL import Image

    import stridekit.torch as skt
except ImportError:
    torch = None

WORKERS, BATCH, SIDE, CROP = 2, 64, 256, 224
FILLS = {"input_ids": 0, "attention_mask": 0, "labels": -100}


class Decoded:
    """Crops of images in memory, and their labels."""

    def __init__(self):
        self.images = sample((256, SIDE, SIDE, 3), "u1")

    def __len__(self):
        return 2048

    def __getitem__(self, index):
        return self.image(index % len(self.images))[index % 32 :, index % 29 :][:CROP, :CROP], index % 10

    def image(self, number):
        return self.images[number]


class Jpegs(Decoded):
    """The same from JPEG files in memory. Each is smooth colour under fine grain, so it packs much as a photo does."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.images = []
        for _ in range(64):
            colours = Image.fromarray(rng.integers(20, 236, (16, 16, 3), "u1")).resize((SIDE, SIDE))
            grain = rng.integers(-12, 13, (SIDE, SIDE, 1))
            file = io.BytesIO()
            Image.fromarray((colours + grain).clip(0, 255).astype("u1")).save(file, "JPEG", quality=90)
            self.images.append(file.getvalue())

    def __len__(self):
        return 1024

    def image(self, number):
        return np.array(Image.open(io.BytesIO(self.images[number])))


class Tokens:
    """Dicts of three tensors with 32 to 511 tokens each."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.rows = [torch.from_numpy(rng.integers(1, 50_000, length)) for length in rng.integers(32, 512, 512)]
        self.masks = [torch.ones_like(row) for row in self.rows]

    def __len__(self):
        return 8192

    def __getitem__(self, index):
        number = index % len(self.rows)
        return {"input_ids": self.rows[number], "attention_mask": self.masks[number], "labels": self.rows[number]}


def _normalised_by_torch(images):
    scale, shift = (torch.from_numpy(IMAGENET[name]).view(3, 1, 1) for name in ("scale", "shift"))
    return images.movedim(-1, -3).to(torch.float32, memory_format=torch.contiguous_format).mul_(scale).add_(shift)


def _torch_floats(samples):
    return torch.utils.data.default_collate([(_normalised_by_torch(torch.from_numpy(x)), y) for x, y in samples])


def _torch_afterwards(batch):
    return _normalised_by_torch(batch[0])


def _torch_padded(samples):
    pad = functools.partial(torch.nn.utils.rnn.pad_sequence, batch_first=True)
    return {key: pad([each[key] for each in samples], padding_value=fill) for key, fill in FILLS.items()}


def _our_floats(samples):
    return skt.collate(samples, fields={0: {"src": "hwc", "dst": "chw", "dtype": "float32", **IMAGENET}})


def _our_collate(samples):
    return skt.collate(samples)


def _our_afterwards(batch):
    return skt.reorder(batch[0], "nhwc", "nchw", dtype="float32", **IMAGENET)


def _our_padded(samples):
    return skt.collate(samples, fields={"labels": {"fill": FILLS["labels"]}})


def _images(batch):
    return batch[0]


def _labels(batch):
    return batch["labels"]


def _use_one_thread(worker):
    sk.set_num_threads(1)


# A way has a dataset, a `collate_fn`, and what the main process does to get the model's input from a batch.
IMAGE_WAYS = {
    "PyTorch, normalised in the workers": (_torch_floats, _images),
    "PyTorch, normalised afterwards": (None, _torch_afterwards),
    "collate, normalised in the workers": (_our_floats, _images),
    "collate, then reorder": (_our_collate, _our_afterwards),
}
WAYS = {
    **{f"decoded: {name}": (Decoded, *way) for name, way in IMAGE_WAYS.items()},
    **{f"JPEGs: {name}": (Jpegs, *way) for name, way in IMAGE_WAYS.items()},
    "ragged dicts: PyTorch's pad_sequence": (Tokens, _torch_padded, _labels),
    "ragged dicts: collate": (Tokens, _our_padded, _labels),
}


def _check(row, given):
    """Fail unless a row of a batch is what the sample should give."""
    if isinstance(given, dict):
        spare = len(row) - len(given["labels"])
        np.testing.assert_array_equal(row, np.pad(given["labels"], (0, spare), constant_values=FILLS["labels"]))
    else:
        np.testing.assert_allclose(row.permute(1, 2, 0), given[0] * IMAGENET["scale"] + IMAGENET["shift"], atol=1e-5)


class Loader:
    params = (list(WAYS),)
    param_names = ("way",)

    def setup(self, way):
        if torch is None:
            raise NotImplementedError
        others = set(psutil.Process().children())
        make_dataset, collate_fn, self.finish = WAYS[way]
        self.dataset = make_dataset()
        options = {"num_workers": WORKERS, "persistent_workers": True, "worker_init_fn": _use_one_thread}
        self.loader = torch.utils.data.DataLoader(self.dataset, BATCH, collate_fn=collate_fn, **options)
        for number, batch in enumerate(self.loader):
            _check(self.finish(batch)[5], self.dataset[number * BATCH + 5])
        self.workers = set(psutil.Process().children()) - others

    def teardown(self, way):
        self.loader = None

    def time_epoch(self, way):
        for batch in self.loader:
            self.finish(batch)[..., ::16, :].sum()

    def track_worker_megabytes(self, way):
        """The most private memory that a worker holds during an epoch. The cache of results is part of it."""
        held = [worker.memory_full_info().uss for _ in self.loader for worker in self.workers]
        return max(held) / 2**20

    track_worker_megabytes.unit = "MiB"


if __name__ == "__main__":
    for way in WAYS:
        benchmark = Loader()
        benchmark.setup(way)
        times = []
        for _ in range(3):
            began = time.perf_counter()
            benchmark.time_epoch(way)
            times.append(time.perf_counter() - began)
        rate = len(benchmark.dataset) / min(times)
        print(f"{way:44}{rate:8.0f} samples/s{benchmark.track_worker_megabytes(way):6.0f} MiB a worker", flush=True)
        benchmark.teardown(way)
