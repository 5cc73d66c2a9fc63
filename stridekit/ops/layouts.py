"""Tags and layouts: how the indices of named dims map to places in an array."""

import functools
import math
import re
import reprlib
from collections.abc import Mapping
from typing import Any, NamedTuple, SupportsIndex

from stridekit._errors import raise_if_foreign
from stridekit.ops._support.arguments import checked_size, integer
from stridekit.ops._support.dispatch import ERRORS, renamed

_MOST_DIMS = 64  # A NumPy array can have no more dims than this.


class Digit(NamedTuple):
    """One dim of the array that holds a layout.

    The index along a letter is split over one or more dims, as a number is split into digits. In ``nChw16c``, ``c`` has
    an outer digit of weight 16 and an inner digit of weight 1.
    """

    letter: str  # The digit is a part of the index along this letter.
    weight: int  # One step along the dim adds this much to the letter's index.
    block: int  # An inner digit has this extent. It is 0 for an outer digit, whose extent follows from the size.


class Layout:
    """A tag, which names an order of elements in memory, with the true extent of each of its letters.

    A tag has one letter for each dim, outermost first, and then any inner blocks: ``nhwc``, ``nChw16c``,
    ``OIhw4i16o4i``. The block ``16c`` is a further dim that holds 16 neighbouring indices of ``c``. Case is ignored. A
    dim that has blocks is padded to a multiple of their product, and its true extent is the one without that padding.

    Examples
    --------
    >>> layout = sk.Layout("nChw8c", n=2, c=28, h=3, w=4)
    >>> layout.shape
    (2, 4, 3, 4, 8)
    >>> layout.offset(n=0, c=9, h=0, w=1)
    105
    """

    __slots__ = ("_digits", "_shape", "_sizes", "_tag")

    def __init__(self, tag: str, **sizes: SupportsIndex) -> None:
        try:
            self._tag = tag
            self._digits = parse(tag, "tag")
            self._sizes = named_sizes(sizes, self._digits, "sizes")
            if missing := [letter for letter in letters(self._digits) if letter not in self._sizes]:
                raise ValueError(f"tag is {tag!r}, but no size is given for {missing[0]!r}; add {missing[0]}=...")
            self._shape = physical_shape(self._digits, self._sizes)
            if math.prod(extent or 1 for extent in self._shape) >= 2**63:
                raise ValueError(f"the size of shape {self._shape} overflows 64 bits")
        except ERRORS as error:
            raise_if_foreign(error)
            raise renamed(error, "Layout") from None

    @property
    def tag(self) -> str:
        """The tag, as it was given."""
        return self._tag

    @property
    def sizes(self) -> dict[str, int]:
        """The true extent of each letter, in the tag's order."""
        return dict(self._sizes)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array that holds this layout, padding included."""
        return self._shape

    def offset(self, **index: SupportsIndex) -> int:
        """Return the position of an element in the flattened array, given its index along each letter.

        The position counts elements, not bytes.
        """
        at = {letter.lower(): integer(value, f"Layout.offset: {letter}") for letter, value in index.items()}
        if at.keys() != self._sizes.keys() or len(at) != len(index):
            raise ValueError(
                f"Layout.offset: got {list(index)}, but it needs one index for each of {list(self._sizes)}"
            )
        for letter, size in self._sizes.items():
            if not 0 <= at[letter] < size:
                raise IndexError(f"Layout.offset: {letter} is {at[letter]}, which is out of range for size {size}")
        offset = 0
        for digit, extent in zip(self._digits, self._shape, strict=True):
            offset = offset * extent + at[digit.letter] // digit.weight % extent
        return offset

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Layout):
            return NotImplemented
        return (self._digits, self._sizes) == (other._digits, other._sizes)

    def __hash__(self) -> int:
        return hash((self._digits, *self._sizes.values()))

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Layout, self._tag, **self._sizes), ()

    def __repr__(self) -> str:
        return f"Layout({', '.join([repr(self._tag), *(f'{letter}={n}' for letter, n in self._sizes.items())])})"


def checked_tag(tag: Any, name: str) -> str:
    if not isinstance(tag, str):
        raise TypeError(f"{name} is {tag!r}, but it must be a tag such as 'nchw' or 'nChw16c'")
    return tag


def parse(tag: Any, name: str) -> tuple[Digit, ...]:
    """Return the digits of a tag, outermost first. `name` is what errors call the tag."""
    try:
        return _parse(checked_tag(tag, name))
    except ValueError as error:
        raise_if_foreign(error)
        raise ValueError(f"{name} is {reprlib.repr(tag)}, {error}") from None


@functools.lru_cache(256)
def _parse(tag: str) -> tuple[Digit, ...]:
    """Do the work of `parse`. The message of each error is the end of a sentence that `parse` begins."""
    match = re.fullmatch(r"([A-Za-z]+)((?:[0-9]{1,19}[A-Za-z]){0,64})", tag)
    if match is None:
        raise ValueError("but a tag is one letter for each dim, then blocks such as 16c: 'nchw', 'nChw16c'")
    outer = match[1].lower()
    blocks = [(int(size), letter) for size, letter in re.findall(r"([0-9]+)([a-z])", match[2].lower())]
    if tag.lower() == "any":
        raise ValueError("which names no layout; give the order of the dims, such as 'nchw'")
    if len(set(outer)) != len(outer):
        raise ValueError(f"but {next(c for c in outer if outer.count(c) > 1)!r} may stand only once before the blocks")
    if len(outer) + len(blocks) > _MOST_DIMS:
        raise ValueError("but its letters and blocks may be 64 at most")
    weights = dict.fromkeys(outer, 1)
    inner = []
    for size, letter in reversed(blocks):
        if letter not in weights:
            raise ValueError(f"but the block {size}{letter} needs {letter!r} among the letters {outer!r}")
        if not 0 < size * weights[letter] < 2**63:
            raise ValueError(f"but the blocks of {letter!r} must be 1 or more, with a product that fits 64 bits")
        inner.append(Digit(letter, weights[letter], size))
        weights[letter] *= size
    return (*(Digit(letter, weights[letter], 0) for letter in outer), *reversed(inner))


def letters(digits: tuple[Digit, ...]) -> list[str]:
    """Return the letters of a tag, each once, outermost first."""
    return [digit.letter for digit in digits if not digit.block]


def physical_shape(digits: tuple[Digit, ...], sizes: Mapping[str, int]) -> tuple[int, ...]:
    """Return the shape of the array that holds a layout, in which outer extents are rounded up to whole blocks."""
    return tuple(digit.block or -(-sizes[digit.letter] // digit.weight) for digit in digits)


def named_sizes(sizes: Any, digits: tuple[Digit, ...], name: str) -> dict[str, int]:
    """Check the mapping `sizes`, and return its extents by lower-case letter, in the tag's order."""
    if not isinstance(sizes, Mapping):
        raise TypeError(f"{name} is {sizes!r}, but it must map letters to extents, as {{'c': 3}} does")
    known = letters(digits)
    given = {str(key).lower(): integer(size, f"the size of {key!r}") for key, size in sizes.items()}
    if len(given) != len(sizes) or not given.keys() <= set(known):
        raise ValueError(f"{name} is {dict(sizes)}, but it may name only the letters {known}, each once")
    return {letter: checked_size(given[letter], f"the size of {letter!r}")[0] for letter in known if letter in given}


@functools.lru_cache(256)
def blocked_digits(src: str, dst: str) -> tuple[int, tuple[tuple[int, int], ...], tuple[int, ...]] | None:
    """Describe a change from a layout without blocks to one with blocks. Return `None` for any other pair of tags.

    The result has the number of letters, a (dim of `src`, weight) pair for each dim of `dst`, and the blocks' extents.
    """
    before = parse(src, "src")
    after = parse(dst, "dst")
    names = letters(before)
    if len(before) > len(names) or len(after) == len(names) or set(names) != set(letters(after)):
        return None
    digits = tuple((names.index(digit.letter), digit.weight) for digit in after)
    return len(names), digits, tuple(digit.block for digit in after[len(names) :])


@functools.lru_cache(256)
def true_sizes(
    src: str, dst: str, shape: tuple[int, ...], given: tuple[tuple[str, int], ...]
) -> tuple[tuple[str, int], ...]:
    """Return a (letter, extent) pair for each letter, after checking that the tags and the shape agree.

    `shape` is that of the source. It hides the extents of letters that have blocks, so `given` must hold those.
    """
    before = parse(src, "src")
    sizes = dict(given)
    if set(letters(before)) != set(letters(parse(dst, "dst"))):
        raise ValueError(f"src is {src!r} and dst is {dst!r}, but the two tags must use the same letters")
    if len(shape) != len(before):
        raise ValueError(f"x has shape {shape}, but src {src!r} needs {len(before)} dims, one per letter and block")
    for digit, extent in zip(before, shape, strict=True):
        if not digit.block and digit.letter not in sizes:
            if digit.weight > 1:
                raise ValueError(
                    f"src {src!r} hides the extent of {digit.letter!r}; pass sizes={{{digit.letter!r}: ...}}"
                )
            sizes[digit.letter] = extent
    if shape != physical_shape(before, sizes):
        raise ValueError(f"x has shape {shape}, but src {src!r} with sizes {sizes} has {physical_shape(before, sizes)}")
    return tuple(sizes.items())
