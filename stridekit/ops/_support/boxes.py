"""A change of layout as boxes: sets of elements that are evenly strided in both layouts."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from stridekit.ops.layouts import Digit, letters, parse, physical_shape

_FEW_BOXES = 64  # Planning more would cost more than a second pass over the data.
_BOX_ELEMENTS = 1 << 12  # About so many are zeroed in the time that a box takes to start.
_JOINED_BLOCK = 256  # The padding of a longer one is worth a pass of its own.
_KEPT_LOOPS = 1 << 13  # In all the plans that are kept; each takes about 400 bytes.

# Indices of one letter: the first, and for each loop (count, step).
Run = tuple[int, tuple[tuple[int, int], ...]]


class Walk(NamedTuple):
    """A box in one array: the index where it starts, and what each of its dims adds to that, as (dim, amount)."""

    start: tuple[tuple[int, int], ...]
    steps: tuple[tuple[tuple[int, int], ...], ...]


class Box(NamedTuple):
    shape: tuple[int, ...]
    target: Walk
    source: Walk | None  # None for padding.
    scale: Walk  # In a vector along the scaled letter.
    padding: int  # How much padding follows directly along the last dim; it has no box of its own.


class Plan(NamedTuple):
    shape: tuple[int, ...]
    boxes: tuple[Box, ...]
    first: "Plan | None"  # A plain copy that takes the source out of its blocks, if those fit the target's badly.
    zeros: int = 0  # How many the padding needs side by side.

    @property
    def loops(self) -> int:
        return 1 + sum(1 + len(box.shape) for box in self.boxes) + (self.first.loops if self.first else 0)


_plans: dict[tuple[object, ...], Plan] = {}
_kept_loops = 0


def cached_plan(src: str, dst: str, extents: tuple[tuple[str, int], ...], scaled: str | None, plain: bool) -> Plan:
    global _kept_loops
    key = src, dst, extents, scaled, plain
    if (plan := _plans.get(key)) is None:
        plan = _plan(parse(src, "src"), parse(dst, "dst"), dict(extents), scaled, plain)
        if (loops := plan.loops) <= _KEPT_LOOPS:
            if _kept_loops + loops > _KEPT_LOOPS:
                forget_plans()
            _plans[key], _kept_loops = plan, _kept_loops + loops
    return plan


def forget_plans() -> None:
    global _kept_loops
    _plans.clear()
    _kept_loops = 0


def _plan(
    src: tuple[Digit, ...], dst: tuple[Digit, ...], sizes: Mapping[str, int], scaled: str | None, plain: bool
) -> Plan:
    shape, first = physical_shape(dst, sizes), None
    if max(shape) >= 2**63:
        raise ValueError(f"the result's shape {shape} overflows 64 bits")
    if _is_splintered(src, dst, sizes):
        unblocked = tuple(Digit(letter, 1, 0) for letter in letters(dst))
        src, first = unblocked, _plan(src, unblocked, sizes, None, True)
    boxes = _boxes(src, dst, sizes, scaled, plain)
    return Plan(shape, boxes, first, max((box.padding or int(box.source is None) for box in boxes), default=0))


def _is_splintered(src: tuple[Digit, ...], dst: tuple[Digit, ...], sizes: Mapping[str, int]) -> bool:
    """Whether blocks that do not divide each other would cut the data into many boxes."""
    count = 1
    for letter, size in sizes.items():
        weights = _weights(src + dst, letter)
        if not _divide(weights):
            count *= 2 + sum(min(size, 2 * math.lcm(*weights)) // weight for weight in weights[1:])
    return count > _FEW_BOXES


def _weights(digits: tuple[Digit, ...], letter: str) -> list[int]:
    return sorted({digit.weight for digit in digits if digit.letter == letter})


def _divide(weights: list[int]) -> bool:
    return all(larger % smaller == 0 for smaller, larger in itertools.pairwise(weights))


def _boxes(
    src: tuple[Digit, ...], dst: tuple[Digit, ...], sizes: Mapping[str, int], scaled: str | None, joins: bool
) -> tuple[Box, ...]:
    """Boxes that fill the target, in order. With `joins`, an innermost block's data and padding share a box."""
    if 0 in sizes.values():
        return ()
    boxes, shape = _covering(src, dst, sizes, scaled, joins), physical_shape(dst, sizes)
    if 4 * sum(math.prod(box.shape) + _BOX_ELEMENTS for box in boxes if box.source is None) < math.prod(shape):
        return boxes
    # So much padding, or so many boxes of it, is sooner zeroed in one sweep than between the data.
    whole = Box(shape, Walk((), tuple(((dim, 1),) for dim in range(len(shape)))), None, Walk((), ()), 0)
    return whole, *(box._replace(padding=0) for box in boxes if box.source is not None)


def _covering(
    src: tuple[Digit, ...], dst: tuple[Digit, ...], sizes: Mapping[str, int], scaled: str | None, joins: bool
) -> tuple[Box, ...]:
    order = sorted(letters(dst), key=lambda letter: letter == dst[-1].letter)
    joins = joins and bool(dst) and 0 < dst[-1].block <= _JOINED_BLOCK
    choices = []
    for letter in order:
        size, weights = sizes[letter], _weights(src + dst, letter)
        data = [(run, True, 0) for run in _data_runs(size, weights)]
        padding = list(_padding_runs(size, _weights(dst, letter)))
        tail = data[-1][0][1]
        if joins and letter == order[-1] and tail == ((size % dst[-1].block, 1),) and padding:
            data[-1] = (data[-1][0], True, padding.pop(0)[1][0][0])
        choices.append(data + [(run, False, 0) for run in padding])
    vector = () if scaled is None else (Digit(scaled, 1, 0),)
    boxes = []
    for combination in itertools.product(*choices):
        runs = dict(zip(order, (run for run, _, _ in combination), strict=True))
        shape = [count for _, loops in runs.values() for count, _ in loops]
        if all(is_data for _, is_data, _ in combination):
            boxes.append(Box(tuple(shape), _walk(runs, dst), _walk(runs, src), _walk(runs, vector), combination[-1][2]))
        else:
            shape[-1] += combination[-1][2]
            boxes.append(Box(tuple(shape), _walk(runs, dst), None, _walk(runs, ()), 0))
    return tuple(boxes)


def _data_runs(size: int, weights: list[int]) -> Iterator[Run]:
    """Cover range(size) with runs in which no loop carries into a digit that another loop moves."""
    if _divide(weights):
        start = 0
        for place in reversed(range(len(weights))):
            if count := (size - start) // weights[place]:
                yield start, ((count, weights[place]), *_full_loops(weights[: place + 1]))
                start += count * weights[place]
        return
    # Blocks that do not divide each other line up again at their least common multiple.
    period = math.lcm(*weights)
    periods = size // period
    for base, repeats, length in ((0, periods, period), (periods * period, 1, size % period)):
        if repeats:
            edges = sorted({length, *(edge for weight in weights[1:] for edge in range(0, length, weight))})
            for start, end in itertools.pairwise(edges):
                yield base + start, (((repeats, period),) if repeats > 1 else ()) + ((end - start, 1),)


def _padding_runs(size: int, weights: list[int]) -> Iterator[Run]:
    for place, (smaller, larger) in enumerate(itertools.pairwise(weights)):
        if count := -size % larger // smaller:
            yield size, ((count, smaller), *_full_loops(weights[: place + 1]))
            size += count * smaller


def _full_loops(weights: list[int]) -> list[tuple[int, int]]:
    return [(larger // smaller, smaller) for smaller, larger in itertools.pairwise(weights)][::-1]


def _walk(runs: Mapping[str, Run], digits: tuple[Digit, ...]) -> Walk:
    def position(letter: str, index: int) -> tuple[tuple[int, int], ...]:
        return tuple(
            (dim, amount)
            for dim, digit in enumerate(digits)
            if digit.letter == letter and (amount := index // digit.weight % (digit.block or index + 1))
        )

    return Walk(
        tuple(term for letter, (start, _) in runs.items() for term in position(letter, start)),
        tuple(position(letter, step) for letter, (_, loops) in runs.items() for _, step in loops),
    )
