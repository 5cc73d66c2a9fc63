"""Reading einops' patterns, such as ``b (h w) c -> b c h w``: which axes each dim holds, and how long they are.

An *axis* is a name in the pattern. A dim of the array holds one axis, or a *group* of them in parentheses.
"""

import functools
import math
import numbers
import re
import reprlib
from typing import Any, NamedTuple

import numpy as np

from stridekit._errors import raise_if_foreign
from stridekit.ops._support.boxes import BoxPlacement, LayoutBox, LayoutPlan

Side = tuple[tuple[str, ...], ...]  # One side of a pattern lists the axes of each dim, outermost first.

_REST = "..."  # This stands for all the dims that a pattern does not name.
_KEYWORDS = ("dtype", "scale", "shift", "along", "nan", "out")  # `rearrange` takes these keywords itself.
_MOST_DIGITS = 18  # A length with no more digits than this fits 64 bits.
_TOKEN = re.compile(r"\.\.\.|[^\s().]+|\S")


class Axes(NamedTuple):
    """A pattern that has been applied to a shape, so that ``...`` is spelt out and every axis has an extent."""

    source: Side
    target: Side
    extents: dict[str, int]  # The source's axes come first, in order, and then those that only the target has.


@functools.lru_cache(256)
def parse(pattern: str) -> tuple[Side, Side]:
    """Return the left and the right side of a pattern.

    An axis that is written as a number gets a name from that number and its place, such as ``3@right7``.
    """
    sides = pattern.replace("…", _REST).split("->")
    try:
        if len(sides) != 2:
            raise ValueError("it must have one '->', as 'h w c -> c h w' does")
        source = _parse_side(sides[0], "left")
        target = _parse_side(sides[1], "right")
        if any(_REST in group and len(group) > 1 for group in source):
            raise ValueError("on the left '...' may not stand in parentheses")
        before = _names(source)
        after = _names(target)
        for name in before:
            if name not in after:
                raise ValueError(f"{_shown(name)} is on the left only, and nothing is reduced")
        if _REST in after and _REST not in before:
            raise ValueError("'...' is on the right only")
    except ValueError as error:
        raise_if_foreign(error)
        raise ValueError(f"pattern is {reprlib.repr(pattern)}, but {error}") from None
    return source, target


def _parse_side(text: str, where: str) -> Side:
    """Return the groups of the side `where`, which is "left" or "right".

    A group in parentheses begins with an empty name, which tells ``(...)`` from ``...``.
    """
    groups: list[list[str]] = []
    names = set()
    is_open = False
    for place, token in enumerate(_TOKEN.findall(text)):
        if token in "()":
            if is_open == (token == "("):
                raise ValueError(f"on the {where} {'parentheses nest' if is_open else 'a ) has no ('}")
            is_open = not is_open
            if is_open:
                groups.append([""])
            continue
        if not is_open:
            groups.append([])
        if token.isascii() and token.isdecimal() and len(token) <= _MOST_DIGITS and int(token):
            if int(token) > 1:  # A length of 1 needs no axis.
                groups[-1].append(f"{int(token)}@{where}{place}")
            continue
        if token != _REST and not token.isidentifier():
            raise ValueError(f"{reprlib.repr(token)} is neither the name of an axis nor a length")
        if token in names:
            raise ValueError(f"{_shown(token)} is on the {where} twice")
        names.add(token)
        groups[-1].append(token)
    if is_open:
        raise ValueError(f"on the {where} a ( is not closed")
    return tuple(map(tuple, groups))


def _names(side: Side) -> dict[str, None]:
    """Return the axes of a side as the keys of a dict, which keeps their order and is quick to search."""
    return dict.fromkeys(name for group in side for name in group if name)


def _shown(name: str) -> str:
    """Return the words by which an error calls an axis."""
    return repr(name) if name == _REST else f"axis {reprlib.repr(name.partition('@')[0])}"


@functools.lru_cache(256)
def keyword_axes(pattern: str) -> tuple[str, ...]:
    """Return the axes of a pattern that are named like a keyword of `rearrange`."""
    return tuple(name for name in _names(parse(pattern)[1]) if name in _KEYWORDS)


def take_sizes(pattern: str, keywords: dict[str, Any]) -> dict[str, Any]:
    """Return those `keywords` of `rearrange` that give the size of an axis, and leave `None` in their place."""
    sizes = {}
    for name in keyword_axes(pattern):
        value = keywords.get(name)
        number: Any = value[()] if isinstance(value, np.ndarray) and not value.ndim else value
        if isinstance(number, numbers.Real) and not isinstance(number, numbers.Integral):
            if float(number).is_integer():
                raise ValueError(
                    f"{name} is {number}, and the pattern has an axis {name!r}; pass an integer for the size of that "
                    "axis, or rename it"
                )
        elif hasattr(number, "__index__") and not getattr(number, "ndim", 0):
            sizes[name] = number
            keywords[name] = None
    return sizes


def resolve(pattern: str, shape: tuple[int, ...], sizes: dict[str, int]) -> Axes:
    """Apply a pattern to an array's shape. `sizes` has the extents that the caller has given by name."""
    source, target = parse(pattern)
    for name in sizes:
        if not name.isidentifier() or name not in _names(target):
            raise ValueError(f"{name}={sizes[name]} is given, but pattern {pattern!r} has no {_shown(name)}")
    has_rest = (_REST,) in source
    named = len(source) - 1 if has_rest else len(source)
    if len(shape) < named or (len(shape) > named and not has_rest):
        needed = f"{named} or more" if has_rest else named
        raise ValueError(f"x has shape {shape}, but pattern {pattern!r} needs {needed} dims")
    rest = [f"{_REST}{number}" for number in range(len(shape) - named)]
    source = _spelt_out(source, rest)
    target = _spelt_out(target, rest)
    extents = {}
    for dim, group in enumerate(source):
        extents.update(_group_extents(group, shape[dim], dim, sizes))
    for name in _names(target):
        if name not in extents:
            if "@" not in name and name not in sizes:
                raise ValueError(f"{_shown(name)} is on the right only; to repeat along it, pass {name}=...")
            extents[name] = int(name.partition("@")[0]) if "@" in name else sizes[name]
    return Axes(source, target, extents)


def _spelt_out(side: Side, rest: list[str]) -> Side:
    """Return a side with the axes in `rest` in place of ``...``, and without the empty names that mark parentheses."""
    groups: list[tuple[str, ...]] = []
    for group in side:
        if group == (_REST,):
            groups += [(name,) for name in rest]
        else:
            groups.append(tuple(each for name in group if name for each in (rest if name == _REST else [name])))
    return tuple(groups)


def _group_extents(group: tuple[str, ...], extent: int, dim: int, sizes: dict[str, int]) -> dict[str, int]:
    """Return the extents of the axes that one dim of the source holds. One of them may be inferred from the others."""
    unknown = [name for name in group if name not in sizes]
    known = math.prod(sizes.get(name, 1) for name in group)
    given = " and ".join(f"{name}={sizes[name]}" for name in group if name in sizes)
    if len(unknown) > 1:
        raise ValueError(f"dim {dim} of x holds the axes {unknown}, so all their sizes but one must be given")
    if not unknown and known != extent:
        raise ValueError(f"dim {dim} of x has extent {extent}, but {given or 'the pattern'} makes it {known}")
    if unknown and (not known or extent % known):
        cause = f"which {given} does not divide" if known else f"and {given}"
        raise ValueError(f"dim {dim} of x has extent {extent}, {cause}, so {_shown(unknown[0])} cannot be inferred")
    return {name: sizes[name] if name in sizes else extent // known for name in group}


@functools.lru_cache(256)
def pattern_plan(
    pattern: str, shape: tuple[int, ...], sizes: tuple[tuple[str, int], ...], along: str | None
) -> tuple[LayoutPlan, int | None]:
    """Return the plan that rearranges an array by a pattern, and the extent of the axis `along`.

    The plan has one box, with a dim for each axis whose extent is not 1.
    """
    axes = resolve(pattern, shape, dict(sizes))
    extents = axes.extents
    if along is not None and not (along.isidentifier() and along in extents):
        raise ValueError(
            f"along is {along!r}, but it must be one of the axes {list(filter(str.isidentifier, extents))}"
        )
    result = tuple(math.prod(extents[name] for name in group) for group in axes.target)
    if max(result, default=0) >= 2**63:
        raise ValueError(f"the result's shape {result} overflows 64 bits")
    box_axes = [name for name, extent in extents.items() if extent != 1]

    def placement(side: Side) -> BoxPlacement:
        """Return where the box lies in an array whose dims hold the axes of `side`."""
        steps = {
            name: ((dim, math.prod(extents[inner] for inner in group[place + 1 :])),)
            for dim, group in enumerate(side)
            for place, name in enumerate(group)
        }
        return BoxPlacement((), tuple(steps.get(name, ()) for name in box_axes))

    vector: Side = () if along is None else ((along,),)
    box_shape = tuple(extents[name] for name in box_axes)
    box = LayoutBox(box_shape, placement(axes.target), placement(axes.source), placement(vector), 0)
    plan = LayoutPlan(result, () if 0 in result else (box,), None)
    return plan, None if along is None else extents[along]
