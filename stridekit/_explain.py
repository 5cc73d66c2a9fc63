"""`explain`, which reports the plan that the CPU would follow for a call."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from stridekit._engine import control
from stridekit.backends.backend import OPS
from stridekit.backends.registry import use_backend
from stridekit.backends.table import foreign_backend
from stridekit.ops.reorder import Reorder

# The engine reports its choices as numbers. These tuples name them, in the order of the enums in plan/plans.pxd.
KERNELS = (
    *("move", "turned move", "listed move", "shuffle", "wide shuffle", "interleave", "split"),
    *("transpose", "downward transpose", "tall transpose", "small transpose", "triple transpose", "stream", "convert"),
    *("pick", "resolve", "check", "pieces", "triangle", "triangle mask"),
)
TILINGS = ("square", "row", "long row", "short row", "strip", "column", "band", "small square", "large square", "tiny")
BUFFERINGS = ("", "alike", "planar", "packed")
CONVERTINGS = ("", "first", "last", "between")
_NAMES = KERNELS, TILINGS, BUFFERINGS, BUFFERINGS, CONVERTINGS  # There is one tuple for each field of a Strategy.
_UNTILED_KERNELS = KERNELS[KERNELS.index("pieces") :]


class Strategy(NamedTuple):
    """One way to run a job.

    It names the main kernel, the shape of the tiles, the kinds of buffer before and after that kernel, and the point at
    which numbers are converted. An empty string means that there is no such buffer or conversion.
    """

    kernel: str
    tiling: str
    before: str = ""
    after: str = ""
    converting: str = ""

    def __str__(self) -> str:
        if self.kernel in _UNTILED_KERNELS:
            return self.kernel
        parts = [f"{self.kernel} on {self.tiling} tiles"]
        if self.before:
            parts.append(f"from a buffer ({self.before})")
        if self.after:
            parts.append(f"to a buffer ({self.after})")
        if self.converting:
            parts.append(f"converting {self.converting}")
        return ", ".join(parts)


@dataclasses.dataclass(frozen=True)
class Explanation:
    """The plan that `explain` returns. If a call has several jobs, the attributes describe the longest.

    Attributes
    ----------
    loops : tuple
        The loops that remain once dims are sorted and merged, outermost first, each as ``(extent, strides)``. The
        strides are in bytes: the target's, the source's, and then those of any scales or indices. A stride of `None`
        means that the offsets come from a list.
    kernel : str
        The name of the main kernel. It is ``"numpy"`` if NumPy does the work, and ``"none"`` if there is no work.
    stages : tuple of str
        All the kernels that each tile goes through, in order.
    tile : tuple of int
        The extent of a tile along each loop.
    tiles : int
        The number of tiles. For a kernel that needs no tiles, it is the number of units of work.
    threads : int
        The largest number of threads that share the work.
    wakes : bool
        Whether the job is long enough to wake workers that sleep.
    releases_gil : bool
        Whether the job is long enough to let other Python threads run meanwhile.
    store : str
        How the result is written: ``"cached"``, or ``"streamed"`` past the CPU's caches.
    prefetches : bool
        Whether the job asks for memory ahead of its use.
    strategy : tuple or None
        The chosen kernel, tiling and buffers. It is `None` for a job that is too small to plan.
    strategies : dict
        The estimated cycles of each strategy that could run the job.
    cycles : float
        The estimated cycles of the job on one thread.
    jobs : tuple of Explanation
        Each job of the call, in order.
    """

    kernel: str
    loops: tuple[tuple[int, tuple[int | None, ...]], ...] = ()
    stages: tuple[str, ...] = ()
    tile: tuple[int, ...] = ()
    tiles: int = 1
    threads: int = 1
    wakes: bool = False
    releases_gil: bool = False
    store: str = "cached"
    prefetches: bool = False
    strategy: Strategy | None = None
    strategies: dict[Strategy, float] = dataclasses.field(default_factory=dict)
    cycles: float = 0
    jobs: tuple["Explanation", ...] = ()

    def __repr__(self) -> str:
        if len(self.jobs) > 1:
            return "\n".join(f"job {number}\n{job}".replace("\n", "\n  ") for number, job in enumerate(self.jobs, 1))
        lines = {
            "loops": " ".join(f"{extent}×{strides}".replace("None", "listed") for extent, strides in self.loops),
            "kernel": str(self.strategy or self.kernel),
            "stages": " → ".join(self.stages) if len(self.stages) > 1 else "",
            "tiles": f"{self.tiles} of {'×'.join(map(str, self.tile))}" if self.tile else "",
            "threads": str(self.threads),
            "store": f"{self.store}, with prefetch" if self.prefetches else self.store,
        }
        return "\n".join(f"{name:8}{text}" for name, text in lines.items() if text)


def explain(op: Callable[..., Any] | str, /, *args: Any, **kwargs: Any) -> Explanation:
    """Return the plan that the CPU would follow for ``op(*args, **kwargs)``, without running it.

    `op` is an op, its name or a `Reorder`. The arguments are checked as in the call, except for the values of indices.

    The plan has the strategy with the lowest estimate, unless this thread has repeated the call and timed a quicker
    one. A short call uses a simpler plan, which is quicker to find, until it has run some hundred times.

    Examples
    --------
    >>> plan = sk.explain(sk.permute_copy, np.zeros((480, 640, 3), "uint8"), (2, 0, 1))
    >>> plan.loops
    ((3, (307200, 1)), (307200, (1, 3)))
    >>> plan.kernel, plan.store
    ('split', 'cached')
    """
    import stridekit

    function: Any = getattr(stridekit, op) if isinstance(op, str) and op in OPS else op
    if not isinstance(function, Reorder) and not any(function is getattr(stridekit, name) for name in OPS):
        raise TypeError(f"explain: op is {op!r}, but it must be one of stridekit's ops, its name or a Reorder")
    for value in (*args, *kwargs.values()):
        for item in value if isinstance(value, (list, tuple)) else [value]:
            if owner := foreign_backend(type(item)):
                raise TypeError(f"explain: an argument is on {owner.name!r}, but only the CPU's calls are explained")
    if str(kwargs.get("backend") or "cpu").lower() != "cpu":
        raise ValueError(f"explain: backend is {kwargs['backend']!r}, but only the CPU's calls are explained")
    return explained(functools.partial(function, *args, **kwargs), None)


def explained(call: Callable[[], Any], machine: dict[str, Any] | None, uses: float = math.inf) -> Explanation:
    """Return the Explanation of a call that has already run `uses` times.

    If `machine` is given, the plan is the one that estimates alone choose on that machine, whatever has been timed.
    """
    with use_backend("cpu"):
        jobs = tuple(map(_explanation, control.explained(call, machine, uses)))
    return dataclasses.replace(max(jobs, key=lambda job: job.cycles, default=Explanation("none")), jobs=jobs)


def force(strategy: Strategy | None) -> None:
    """Make the process use a strategy wherever it is legal, until `None` is passed. Tests and benchmarks use this."""
    control.force(strategy and tuple(names.index(name) for names, name in zip(_NAMES, strategy, strict=True)))


def _explanation(fields: dict[str, Any] | None) -> Explanation:
    """Return the Explanation of one job from the engine's report, which is `None` for a job that NumPy does.

    The engine lists loops innermost first, so their order is reversed here.
    """
    if fields is None:
        return Explanation("numpy")
    strategy = fields["strategy"] and _strategy(fields["strategy"])
    stages = tuple(stage if isinstance(stage, str) else KERNELS[stage] for stage in fields["stages"])
    return Explanation(
        kernel=strategy.kernel if strategy else stages[0],
        loops=tuple(reversed(fields["loops"])),
        stages=stages,
        tile=tuple(reversed(fields["tile"])),
        tiles=fields["tiles"],
        threads=fields["threads"],
        wakes=fields["wakes"],
        releases_gil=fields["releases_gil"],
        store="streamed" if fields["streams"] else "cached",
        prefetches=fields["prefetches"],
        strategy=strategy,
        strategies={_strategy(numbers): cycles for numbers, cycles in fields["strategies"]},
        cycles=fields["cycles"],
    )


def _strategy(numbers: tuple[int, ...]) -> Strategy:
    """Return the Strategy that the engine's enum values stand for."""
    return Strategy(*(names[number] for names, number in zip(_NAMES, numbers, strict=True)))
