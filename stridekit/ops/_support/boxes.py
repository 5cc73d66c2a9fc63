"""Planning a change of layout as a list of boxes, each of which one strided copy can move.

A layout's tag, such as ``nChw16c``, has a *letter* for each logical dim. Each dim of the physical array is a *digit* of
one letter, and its *weight* is how many indices of that letter one step along it passes. Here ``C`` has the weight 16.

A *box* is a set of elements that are evenly strided in both layouts. The indices of each letter are cut into *runs*
that are, and each choice of one run for every letter is a box. With 35 channels, the letter ``c`` has three runs:

    0 ............. 15 | 16 ............ 31 | 32 33 34 | 35 ......... 47
    two whole blocks                          the rest   padding
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from stridekit.ops.layouts import Digit, letters, parse, physical_shape

_MOST_BOXES = 64  # A change that needs more boxes goes by way of an unblocked copy, which costs less than planning it.
_BOX_START_ELEMENTS = 1 << 12  # Starting a box takes about as long as zeroing this many elements.
_SWEEP_DIVISOR = 4  # The whole target is zeroed first if its padding would cost at least its size divided by this.
_LONGEST_JOINED_BLOCK = 256  # An innermost block up to this long has its data and its padding written in one pass.
_MOST_CACHED_LOOPS = 1 << 13  # The cached plans may have this many loops in all. Each loop takes about 400 bytes.

# A run is a set of indices of one letter. It is given as its first index and its nested loops, each as (count, step).
Run = tuple[int, tuple[tuple[int, int], ...]]


class BoxPlacement(NamedTuple):
    """Where a box lies in one array. Each move through that array is a tuple of (dim, number of indices) pairs."""

    start: tuple[tuple[int, int], ...]  # This move leads from the array's first element to the box's.
    steps: tuple[tuple[tuple[int, int], ...], ...]  # For each dim of the box, a move leads to the next index.


class LayoutBox(NamedTuple):
    """Elements that are evenly strided in both the source and the target."""

    shape: tuple[int, ...]
    target: BoxPlacement
    source: BoxPlacement | None  # This is None if the box is padding, which is filled with zeros.
    scale: BoxPlacement  # This places the box in the vector of scales, which has an entry for each index of a letter.
    padding: int  # This many zeros follow the data along the box's last dim, and have no box of their own.


class LayoutPlan(NamedTuple):
    """The copies that change an array from one layout to another."""

    shape: tuple[int, ...]  # This is the physical shape of the result.
    boxes: tuple[LayoutBox, ...]  # These must be written in order, since one of zeros may lie under the others.
    first: "LayoutPlan | None"  # If the source's blocks fit the target's badly, this plan unblocks the source first.
    zeros: int = 0  # Writing the padding needs a source of this many zeros side by side.

    @property
    def loops(self) -> int:
        """The number of loops in all the boxes, plus one for each box and plan. It measures the plan's memory."""
        return 1 + sum(1 + len(box.shape) for box in self.boxes) + (self.first.loops if self.first else 0)


class _LetterRun(NamedTuple):
    """A run of one letter, with what it holds."""

    run: Run
    is_data: bool  # A run that is not data is padding.
    joined_padding: int = 0  # This much padding follows the run directly, and is written with it.


_plans: dict[tuple[object, ...], LayoutPlan] = {}
_cached_loops = 0


def cached_plan(
    src: str, dst: str, extents: tuple[tuple[str, int], ...], scaled: str | None, plain: bool
) -> LayoutPlan:
    """Return the plan from the tag `src` to the tag `dst`, given the extent of each letter.

    `scaled` is the letter along which the scales vary, if there is one. `plain` says that the values are copied
    unchanged, so that data and padding may be written in one pass.
    """
    global _cached_loops
    key = src, dst, extents, scaled, plain
    if (plan := _plans.get(key)) is None:
        plan = _plan(parse(src, "src"), parse(dst, "dst"), dict(extents), scaled, plain)
        if (loops := plan.loops) <= _MOST_CACHED_LOOPS:
            if _cached_loops + loops > _MOST_CACHED_LOOPS:
                forget_plans()
            _plans[key] = plan
            _cached_loops += loops
    return plan


def forget_plans() -> None:
    global _cached_loops
    _plans.clear()
    _cached_loops = 0


def _plan(
    src: tuple[Digit, ...], dst: tuple[Digit, ...], sizes: Mapping[str, int], scaled: str | None, plain: bool
) -> LayoutPlan:
    shape = physical_shape(dst, sizes)
    first = None
    if max(shape) >= 2**63:
        raise ValueError(f"the result's shape {shape} overflows 64 bits")
    if _needs_many_boxes(src, dst, sizes):
        unblocked = tuple(Digit(letter, 1, 0) for letter in letters(dst))
        first = _plan(src, unblocked, sizes, None, True)
        src = unblocked
    boxes = _boxes(src, dst, sizes, scaled, plain)
    zeros = max((box.padding or (1 if box.source is None else 0) for box in boxes), default=0)
    return LayoutPlan(shape, boxes, first, zeros)


def _needs_many_boxes(src: tuple[Digit, ...], dst: tuple[Digit, ...], sizes: Mapping[str, int]) -> bool:
    """Return whether blocks that do not divide each other would cut the data into too many boxes."""
    count = 1
    for letter, size in sizes.items():
        weights = _weights(src + dst, letter)
        if not _each_divides_next(weights):
            count *= 2 + sum(min(size, 2 * math.lcm(*weights)) // weight for weight in weights[1:])
    return count > _MOST_BOXES


def _weights(digits: tuple[Digit, ...], letter: str) -> list[int]:
    """Return the distinct weights of a letter's digits, smallest first."""
    return sorted({digit.weight for digit in digits if digit.letter == letter})


def _each_divides_next(weights: list[int]) -> bool:
    return all(larger % smaller == 0 for smaller, larger in itertools.pairwise(weights))


def _boxes(
    src: tuple[Digit, ...], dst: tuple[Digit, ...], sizes: Mapping[str, int], scaled: str | None, joins: bool
) -> tuple[LayoutBox, ...]:
    """Return boxes that fill the target if they are written in order. The arguments are as for `_covering`."""
    if 0 in sizes.values():
        return ()
    boxes = _covering(src, dst, sizes, scaled, joins)
    shape = physical_shape(dst, sizes)
    padding_cost = sum(math.prod(box.shape) + _BOX_START_ELEMENTS for box in boxes if box.source is None)
    if _SWEEP_DIVISOR * padding_cost < math.prod(shape):
        return boxes
    # With this much padding it is quicker to zero the whole target in one sweep, and then to write the data.
    everywhere = BoxPlacement((), tuple(((dim, 1),) for dim in range(len(shape))))
    sweep = LayoutBox(shape, everywhere, None, BoxPlacement((), ()), 0)
    return sweep, *(box._replace(padding=0) for box in boxes if box.source is not None)


def _covering(
    src: tuple[Digit, ...], dst: tuple[Digit, ...], sizes: Mapping[str, int], scaled: str | None, joins: bool
) -> tuple[LayoutBox, ...]:
    """Return boxes that cover each element of the target once.

    With `joins`, the data and the padding of the target's innermost block may share a box.
    """
    order = sorted(letters(dst), key=lambda letter: letter == dst[-1].letter)  # The innermost letter comes last.
    joins = joins and bool(dst) and 0 < dst[-1].block <= _LONGEST_JOINED_BLOCK
    choices = [_letter_runs(src, dst, letter, sizes[letter], joins and letter == order[-1]) for letter in order]
    vector = () if scaled is None else (Digit(scaled, 1, 0),)
    boxes = []
    for combination in itertools.product(*choices):
        runs = {letter: choice.run for letter, choice in zip(order, combination, strict=True)}
        shape = [count for _, loops in runs.values() for count, _ in loops]
        padding = combination[-1].joined_padding
        target = _placement(runs, dst)
        if all(choice.is_data for choice in combination):
            boxes.append(LayoutBox(tuple(shape), target, _placement(runs, src), _placement(runs, vector), padding))
        else:
            shape[-1] += padding
            boxes.append(LayoutBox(tuple(shape), target, None, _placement(runs, ()), 0))
    return tuple(boxes)


def _letter_runs(
    src: tuple[Digit, ...], dst: tuple[Digit, ...], letter: str, size: int, joins: bool
) -> list[_LetterRun]:
    """Return the runs of a letter's data and then those of its padding.

    With `joins`, a last run that fills a part of the innermost block takes in the padding that completes the block.
    """
    data = [_LetterRun(run, True) for run in _data_runs(size, _weights(src + dst, letter))]
    padding = list(_padding_runs(size, _weights(dst, letter)))
    _, last_loops = data[-1].run
    if joins and last_loops == ((size % dst[-1].block, 1),) and padding:
        _, padding_loops = padding.pop(0)
        count, _ = padding_loops[0]
        data[-1] = data[-1]._replace(joined_padding=count)
    return data + [_LetterRun(run, False) for run in padding]


def _data_runs(size: int, weights: list[int]) -> Iterator[Run]:
    """Yield runs that cover range(size), each evenly strided in every layout whose digits have these weights.

    A run is evenly strided if none of its loops carries into a digit that another of its loops moves.
    """
    if _each_divides_next(weights):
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
    """Yield runs that cover the indices from `size` to the end of the outermost block, smallest steps first."""
    for place, (smaller, larger) in enumerate(itertools.pairwise(weights)):
        if count := -size % larger // smaller:
            yield size, ((count, smaller), *_full_loops(weights[: place + 1]))
            size += count * smaller


def _full_loops(weights: list[int]) -> list[tuple[int, int]]:
    """Return the loops over one whole block of the largest weight, outermost first."""
    return [(larger // smaller, smaller) for smaller, larger in itertools.pairwise(weights)][::-1]


def _placement(runs: Mapping[str, Run], digits: tuple[Digit, ...]) -> BoxPlacement:
    """Return where the box that has these runs lies in an array whose dims are `digits`."""

    def position(letter: str, index: int) -> tuple[tuple[int, int], ...]:
        """Return the digits of a letter's index that are not 0, as (dim, value). A block of 0 has no upper limit."""
        return tuple(
            (dim, amount)
            for dim, digit in enumerate(digits)
            if digit.letter == letter and (amount := index // digit.weight % (digit.block or index + 1))
        )

    return BoxPlacement(
        tuple(term for letter, (start, _) in runs.items() for term in position(letter, start)),
        tuple(position(letter, step) for letter, (_, loops) in runs.items() for _, step in loops),
    )
