"""A PyTorch `DataLoader` whose workers collate uint8 crops, which `reorder` then turns into a model's float32 input.

Each batch crosses to the main process in new shared memory, which costs more than the collating. As uint8 it has a
quarter of the bytes. A batch is yours to keep: nothing writes to it again.
"""

from collections.abc import Iterable

import numpy as np
import torch
from race import race
from torch.utils.data import DataLoader, Dataset

import stridekit as sk
import stridekit.torch as skt

BATCH, SIDE, CROP = 16, 256, 224
STD, MEAN = np.float32([0.229, 0.224, 0.225]), np.float32([0.485, 0.456, 0.406])
SCALE, SHIFT = 1 / (255 * STD), -MEAN / STD


class Crops(Dataset):
    """Decoded HWC images and their labels. A crop is a view, so nothing is copied here."""

    def __init__(self, count: int) -> None:
        rng = np.random.default_rng(0)
        self.images = rng.integers(0, 256, (count, SIDE, SIDE, 3), np.uint8)
        self.corners = rng.integers(0, SIDE - CROP + 1, (count, 2))

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        top, left = self.corners[index]
        return self.images[index, top : top + CROP, left : left + CROP], index % 10


def use_one_thread(worker: int) -> None:
    """The workers already share out the cores."""
    sk.set_num_threads(1)


def normalised(images: torch.Tensor) -> torch.Tensor:
    return skt.reorder(images, "nhwc", "nchw", dtype=torch.float32, scale=SCALE, shift=SHIFT, dim="c")


def collate_with_numpy(samples: list[tuple[np.ndarray, int]]) -> tuple[torch.Tensor, torch.Tensor]:
    crops, labels = zip(*samples, strict=True)
    return torch.from_numpy((np.stack(crops) * SCALE + SHIFT).transpose(0, 3, 1, 2).copy()), torch.tensor(labels)


def train(batches: Iterable[tuple[torch.Tensor, torch.Tensor]]) -> np.ndarray:
    """In place of a model, it keeps a few pixels of each image."""
    return np.concatenate([images[:, :, ::37, ::41].numpy().copy() for images, labels in batches])


if __name__ == "__main__":
    samples = Crops(200)
    options = {"num_workers": 2, "persistent_workers": True}
    ours = DataLoader(samples, BATCH, collate_fn=skt.collate, worker_init_fn=use_one_thread, **options)
    usual = DataLoader(samples, BATCH, collate_fn=collate_with_numpy, **options)
    race(
        "An epoch of 200 crops from a DataLoader of 2 workers",
        lambda: train((normalised(images), labels) for images, labels in ours),
        lambda: train(usual),
    )
