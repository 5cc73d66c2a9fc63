"""The primitives, declared once. A backend supplies a function for each, and the ops are view algebra on them.

To add one, give it a row here and a function in `reference` and `cpu`. An op calls it by `Driver.primitive`.
"""

from typing import NamedTuple


class Primitive(NamedTuple):
    parameters: tuple[str, ...]  # The error for a missing primitive shows these names.
    # Such a primitive takes views and returns nothing, so a backend without values need not run it.
    fills_views: bool = False


PRIMITIVES = {
    "view": Primitive(("array",)),
    "allocate": Primitive(("size", "stride", "dtype", "device")),
    "copy": Primitive(("pairs", "conversion"), fills_views=True),
    "gather": Primitive(("target", "source", "lookups"), fills_views=True),
    "scatter": Primitive(("target", "source", "lookups"), fills_views=True),
    "select": Primitive(("target", "mask", "chosen", "other"), fills_views=True),
    "triangle": Primitive(("target", "source", "diagonal", "upper"), fills_views=True),
    "encode": Primitive(("codes", "values", "scale", "shift", "coding"), fills_views=True),
    "decode": Primitive(("values", "codes", "scale", "shift", "coding"), fills_views=True),
    "from_numpy": Primitive(("array", "device")),
    "to_numpy": Primitive(("array",)),
}
