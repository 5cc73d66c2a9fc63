"""Seeded choices, for drawing random calls."""

import math
import random
from collections.abc import Iterable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


class Choices:
    """A source of random choices that depend on the seed alone, on every version of Python and NumPy."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed).random

    def chance(self, share: float) -> bool:
        """Return True with the probability `share`."""
        return self.random() < share

    def between(self, low: int, high: int) -> int:
        """Return an integer from `low` to `high`, both included."""
        return low + int(self.random() * (high - low + 1))

    def below(self, limit: int) -> int:
        return self.between(0, limit - 1)

    def uniform(self, low: float, high: float) -> float:
        return low + self.random() * (high - low)

    def spread(self, low: float, high: float) -> int:
        """Return an integer from `low` to `high` whose logarithm is uniformly distributed."""
        return int(math.exp(self.uniform(math.log(low), math.log(max(low, high) + 1))))

    def pick(self, options: Sequence[Item]) -> Item:
        return options[self.below(len(options))]

    def shuffled(self, items: Iterable[Item]) -> list[Item]:
        return sorted(items, key=lambda _: self.random())

    def some(self, items: Iterable[Item], share: float = 0.5) -> list[Item]:
        """Return a list that keeps each item with the probability `share`."""
        return [item for item in items if self.random() < share]

    def order(self, rank: int) -> tuple[int, ...]:
        """Return a permutation of `rank` dims."""
        return tuple(self.shuffled(range(rank)))

    def lengths(self, extent: int, count: int) -> list[int]:
        """Return `count` lengths that add up to `extent`. Some may be 0."""
        cuts = sorted(self.between(0, extent) for _ in range(count - 1))
        return [end - start for start, end in zip([0, *cuts], [*cuts, extent], strict=True)]


def replaced(shape: Sequence[int], dim: int, extent: int) -> tuple[int, ...]:
    """Return a shape with the extent of one dim replaced."""
    extents = list(shape)
    extents[dim] = extent
    return tuple(extents)
