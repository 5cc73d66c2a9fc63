"""Shaders, put together from the files in wgsl/.

Each is a walk over the target, a way to load and store each operand's width, and a kernel whose `element` function
gives the value for one place.
"""

from importlib import resources
from string import Template
from typing import NamedTuple

THREADS = 256  # As in job.wgsl.
TILE_CELLS = 1024  # As in walk_tiles.wgsl.

# For each count of words: their type in memory, from that to a vec4u, and back.
_CELLS = {
    1: ("u32", "vec4u(cell, 0, 0, 0)", "x"),
    2: ("vec2u", "vec4u(cell, 0, 0)", "xy"),
    4: ("vec4u", "cell", "xyzw"),
}


class Kernel(NamedTuple):
    files: tuple[str, ...]
    constants: tuple[tuple[str, str], ...] = ()
    skips: bool = False  # Whether it has an `is_due` function that leaves some elements alone.


class Shader(NamedTuple):
    kernel: Kernel
    widths: tuple[int, ...]  # In bytes, for each operand.
    tiled: bool

    def source(self) -> str:
        width = self.widths[0]
        cell, _, narrowed = _CELLS[max(width // 4, 1)]
        constants = (("WIDTH", f"{width}u"), ("LANES", f"{lanes(width)}u"), *self.kernel.constants)
        files = ("job", "store_bytes" if width < 4 else "store_words", "walk_tiles" if self.tiled else "walk_rows")
        return "\n".join(
            [
                *(f"const {name} = {value};" for name, value in constants),
                f"alias Cell = {cell};",
                f"fn narrowed(bits: vec4u) -> Cell {{ return bits.{narrowed}; }}",
                "" if self.kernel.skips else "fn is_due(at: vec4u) -> bool { return true; }",
                *(_loader(slot, width) for slot, width in enumerate(self.widths) if slot and width),
                *(_text(name) for name in (*files, *self.kernel.files)),
            ]
        )


def lanes(width: int) -> int:
    """How many elements of the target a thread writes at once."""
    return max(4 // width, 1)


def _loader(slot: int, width: int) -> str:
    cell, widened, _ = _CELLS[max(width // 4, 1)]
    return Template(_text("load")).substitute(slot=slot, width=width, cell=cell, widened=widened)


def _text(name: str) -> str:
    return (resources.files(__package__) / "wgsl" / f"{name}.wgsl").read_text(encoding="utf-8")
