"""BGR camera frames, letterboxed into a normalised float16 RGB batch for a detector."""

import numpy as np
from race import race

import stridekit as sk

SIDE = 640
STD, MEAN = np.float32([0.229, 0.224, 0.225]), np.float32([0.485, 0.456, 0.406])
SCALE, SHIFT = 1 / (255 * STD), -MEAN / STD

rng = np.random.default_rng(0)
frames = [rng.integers(0, 256, (*size, 3), np.uint8) for size in [(360, 640), (480, 640), (640, 480), (640, 640)]]


def window(image: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """The middle of one CHW image of the batch, with the size of an HWC frame."""
    height, width, _ = frame.shape
    top, left = (SIDE - height) // 2, (SIDE - width) // 2
    return image[:, top : top + height, left : left + width]


def with_stridekit() -> np.ndarray:
    batch = np.zeros((len(frames), 3, SIDE, SIDE), np.float16)
    for image, frame in zip(batch, frames, strict=True):
        # The channel swap, the transpose, the scaling and the cast are one pass, straight into the batch.
        sk.reorder(frame[..., ::-1], "hwc", "chw", scale=SCALE, shift=SHIFT, dim="c", out=window(image, frame))
    return batch


def with_numpy() -> np.ndarray:
    batch = np.zeros((len(frames), 3, SIDE, SIDE), np.float16)
    for image, frame in zip(batch, frames, strict=True):
        window(image, frame)[...] = (frame[..., ::-1] * SCALE + SHIFT).transpose(2, 0, 1)
    return batch


race("Letterbox 4 BGR frames into a float16 batch", with_stridekit, with_numpy)
