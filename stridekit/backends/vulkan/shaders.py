"""Shaders, put together from the files in wgsl/.

Each shader has three parts: a walk over the target, code that loads and stores each operand's width, and an `element`
function that gives the value for one place in the target.
"""

from importlib import resources
from string import Template
from typing import NamedTuple

THREADS = 256  # This must equal THREADS in job.wgsl.
TILE_CELLS = 1024  # This must equal CELLS in walk_tiles.wgsl.

# A cell is the 1, 2 or 4 words that a shader loads or stores at once. Each entry has the cell's WGSL type, the
# expression that widens it to a vec4u, and the swizzle that narrows a vec4u to it.
_CELLS = {
    1: ("u32", "vec4u(cell, 0, 0, 0)", "x"),
    2: ("vec2u", "vec4u(cell, 0, 0)", "xy"),
    4: ("vec4u", "cell", "xyzw"),
}


class ElementCode(NamedTuple):
    """The part of a shader that computes one element."""

    files: tuple[str, ...]  # These files in wgsl/ define the function `element` and what it calls.
    constants: tuple[tuple[str, str], ...] = ()  # Each pair is a constant's name and its WGSL expression.
    skips: bool = False  # If this is set, the files define `is_due`, which says whether to write an element.


class Shader(NamedTuple):
    """Everything that decides a shader's source. A device compiles each distinct shader once."""

    element_code: ElementCode
    widths: tuple[int, ...]  # Each operand's elements have this many bytes.
    tiled: bool  # The shader walks the target by tiles if this is set, and else by rows.

    def source(self) -> str:
        width = self.widths[0]
        cell, _, narrowed = _CELLS[max(width // 4, 1)]
        constants = (("WIDTH", f"{width}u"), ("LANES", f"{lanes(width)}u"), *self.element_code.constants)
        files = ("job", "store_bytes" if width < 4 else "store_words", "walk_tiles" if self.tiled else "walk_rows")
        return "\n".join(
            [
                *(f"const {name} = {value};" for name, value in constants),
                f"alias Cell = {cell};",
                f"fn narrowed(bits: vec4u) -> Cell {{ return bits.{narrowed}; }}",
                "" if self.element_code.skips else "fn is_due(at: vec4u) -> bool { return true; }",
                *(_loader(slot, width) for slot, width in enumerate(self.widths) if slot and width),
                *(_text(name) for name in (*files, *self.element_code.files)),
            ]
        )


def lanes(width: int) -> int:
    """Return how many target elements of `width` bytes a thread writes at once."""
    return max(4 // width, 1)


def _loader(slot: int, width: int) -> str:
    """Return the WGSL that binds the operand in `slot` and loads its elements."""
    cell, widened, _ = _CELLS[max(width // 4, 1)]
    return Template(_text("load")).substitute(slot=slot, width=width, cell=cell, widened=widened)


def _text(name: str) -> str:
    return (resources.files(__package__) / "wgsl" / f"{name}.wgsl").read_text(encoding="utf-8")
