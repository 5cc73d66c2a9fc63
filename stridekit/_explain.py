"""`explain`: what the CPU would do for a call."""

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

# In the order of the enums in plan/plans.pxd.
KERNELS = (
    *("move", "turned move", "listed move", "shuffle", "wide shuffle", "interleave", "split"),
    *("transpose", "downward transpose", "tall transpose", "small transpose", "triple transpose", "stream", "convert"),
    *("pick", "resolve", "check", "pieces", "triangle", "triangle mask"),
)
TILINGS = ("square", "row", "long row", "short row", "strip", "column", "band", "small square", "large square", "tiny")
BUFFERINGS = ("", "alike", "planar", "packed")
CONVERTINGS = ("", "first", "last", "between")
_NAMES = KERNELS, TILINGS, BUFFERINGS, BUFFERINGS, CONVERTINGS


class Strategy(NamedTuple):
    """A main kernel, a shape of tiles, the buffers before and after that kernel, and when numbers are converted."""

    kernel: str
    tiling: str
    before: str = ""
    after: str = ""
    converting: str = ""

    def __str__(self) -> str:
        if self.kernel in KERNELS[KERNELS.index("pieces") :]:
            return self.kernel
        parts = [f"{self.kernel} on {self.tiling} tiles"]
        parts += [f"{word} a buffer ({kind})" for word, kind in (("from", self.before), ("to", self.after)) if kind]
        return ", ".join(parts + [f"converting {self.converting}"] * bool(self.converting))


@dataclasses.dataclass(frozen=True)
class Explanation:
    """What `explain` returns. For a call of several jobs, the attributes are those of the longest.

    Attributes
    ----------
    loops : tuple
        In normal form, outermost first, each as ``(extent, strides)``. The strides are in bytes: the target's, the
        source's, then those of any scales or indices. `None` stands for offsets that come from a list.
    kernel : str
        The main one; ``"numpy"`` where NumPy does the work, and ``"none"`` where there is none to do.
    stages : tuple of str
        All the kernels that each tile goes through.
    tile, tiles : tuple of int, int
        A tile's extent along each loop, and how many there are. Some kernels need no tiles, and count units of work.
    threads : int
        The most that share the work.
    wakes, releases_gil : bool
        Whether the job is long enough to wake workers that sleep, and to let other Python threads run.
    store : str
        ``"cached"``, or ``"streamed"`` past the caches.
    prefetches : bool
    strategy, strategies
        The one that was picked, or `None` for a job too small to plan; and the estimated cycles of each legal one.
    cycles : float
        The estimate, for one thread.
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
            "store": self.store + ", with prefetch" * self.prefetches,
        }
        return "\n".join(f"{name:8}{text}" for name, text in lines.items() if text)


def explain(op: Callable[..., Any] | str, /, *args: Any, **kwargs: Any) -> Explanation:
    """What the CPU would do for ``op(*args, **kwargs)``, without doing it. `op` is an op, its name or a `Reorder`.

    The arguments are checked as in the call, but for the values of indices. It shows the strategy of the least
    estimate, unless this thread has repeated the call and timed a quicker one. A short call makes do with a plan that
    is quicker to find, until it has run some hundred times.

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
    """As `explain`. Given any machine, it shows what estimates alone pick there, for a call that has run so often."""
    with use_backend("cpu"):
        jobs = tuple(map(_explanation, control.explained(call, machine, uses)))
    return dataclasses.replace(max(jobs, key=lambda job: job.cycles, default=Explanation("none")), jobs=jobs)


def force(strategy: Strategy | None) -> None:
    """For tests and benchmarks: make the process use a strategy wherever it is legal. `None` ends that."""
    control.force(strategy and tuple(names.index(name) for names, name in zip(_NAMES, strategy, strict=True)))


def _explanation(fields: dict[str, Any] | None) -> Explanation:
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
    return Strategy(*(names[number] for names, number in zip(_NAMES, numbers, strict=True)))
