"""The engine's settings, and the ways to look into it: the instruction set, the machine, kept plans and `explain`."""

from cpython.pycapsule cimport PyCapsule_GetPointer

from stridekit._engine.kernels.table cimport Kernels
from stridekit._engine.plan.loops cimport MAX_DIMS, MAX_OPERANDS, Loops, normalize
from stridekit._engine.plan.machine cimport Machine, described_machine
from stridekit._engine.plan.planner cimport KEPT_PLANS, PlanCache
from stridekit._engine.plan.plans cimport Strategy
from stridekit._engine.routes.reports cimport described_loops
from stridekit._engine.run.scratch cimport Explainer, Scratch, calling_scratch
from stridekit._engine.runtime.pool cimport SCRATCH_BYTES
from stridekit._engine.runtime.system cimport atomic_set, atomic_swap, cache_size, map_pages, unmap_pages

import importlib

from stridekit._engine.runtime.system import instruction_sets

cdef Strategy forced_strategy
cdef str isa

assert sizeof(Scratch) <= SCRATCH_BYTES
engine.takes_small_calls = True


# The instruction set and the machine

def available_isas():
    return instruction_sets()


def current_isa():
    return isa


def use_isa(str name):
    """Load the kernels of an instruction set, and plan for this CPU's caches."""
    global isa
    if name not in available_isas():
        raise ValueError(f"the instruction set {name!r} is not one that this CPU runs: {', '.join(available_isas())}")
    module = importlib.import_module(f"stridekit._engine.kernels.{name}")
    engine.kernels = <Kernels*>PyCapsule_GetPointer(module.kernels, NULL)
    caches = cache_size(1), cache_size(2), cache_size(3)
    use_machine(machine_with(engine.kernels.vector, engine.kernels.window, engine.kernels.streams, caches))
    isa = name


def machine_with(vector, window, streams, caches):
    """Return the thresholds and costs for a CPU, which need not be this one, as a dict with the fields of `Machine`.

    `vector` is the size of a vector, and `window` the number of bytes that one shuffle can pick from. `streams` says
    whether the CPU has non-temporal stores. `caches` holds the sizes of L1, L2 and L3. All sizes are in bytes.
    """
    return described_machine(vector, window, streams, caches[0], caches[1], caches[2])


def current_machine():
    return engine.machine


def use_machine(Machine machine):
    """Plan for other thresholds and costs, as tests and benchmarks do."""
    if (machine.vector, machine.window) != (engine.kernels.vector, engine.kernels.window):
        raise ValueError("the machine's vectors must be those of the instruction set")
    engine.machine = machine
    engine.edition += 1


def force(strategy):
    """Force a strategy, given as the tuple that `explained` reports, wherever it is legal. `None` stops forcing."""
    engine.forced = NULL
    if strategy is not None:
        kernel, tiling, before, after, converting = strategy
        forced_strategy.kernel = kernel
        forced_strategy.tiling = tiling
        forced_strategy.before = before
        forced_strategy.after = after
        forced_strategy.converting = converting
        engine.forced = &forced_strategy
    engine.takes_small_calls = strategy is None
    engine.edition += 1


# Kept plans

cdef class KeptPlans:
    """A private plan cache for an object that repeats one call, such as a `Reorder`. Other calls cannot evict plans."""

    cdef PlanCache* cache
    cdef Py_ssize_t is_in_use

    def __dealloc__(self):
        if self.cache != NULL:
            unmap_pages(<char*>self.cache, sizeof(PlanCache))

    def run(self, function, *arguments):
        """Call a function with these plans in place of the thread's own, unless another thread is using them."""
        cdef Scratch* scratch = calling_scratch()
        cdef PlanCache* before = scratch.lent_cache
        if atomic_swap(&self.is_in_use, 1):
            return function(*arguments)
        if self.cache == NULL:
            self.cache = <PlanCache*>map_pages(sizeof(PlanCache))
        if self.cache != NULL:
            self.cache.is_thorough = True
            scratch.lent_cache = self.cache
        try:
            return function(*arguments)
        finally:
            scratch.lent_cache = before
            atomic_set(&self.is_in_use, 0)

    def __len__(self):
        return 0 if self.cache == NULL else sum([self.cache.entries[slot].uses > 0 for slot in range(KEPT_PLANS)])


# Explaining

def explained(call, machine, double uses):
    """Make a call in which this thread's routes are reported and not run. Return a dict for each route.

    Jobs are planned for `machine`, as if they had run `uses` times. If `machine` is `None`, the current machine is
    used, and a job that has run before shows the strategy that was timed as fastest (see `plan/contests.pxd`).
    """
    cdef Explainer* explainer = &calling_scratch().explainer
    cdef void* outer_reports = explainer.reports
    cdef list reports = []
    explainer.engine = engine
    explainer.engine.takes_small_calls = False
    if machine is not None:
        explainer.engine.machine = machine
    explainer.shows_winners = machine is None
    explainer.uses = uses
    explainer.reports = <void*>reports
    try:
        call()
    finally:
        explainer.reports = outer_reports
    return reports


def is_explaining():
    return calling_scratch().explainer.reports != NULL


def leaves_to_numpy():
    """Return whether NumPy may do a job now. While a call is explained, report that job as `None` and return False."""
    cdef void* reports = calling_scratch().explainer.reports
    if reports != NULL:
        (<list>reports).append(None)
    return reports == NULL


def normal_form(offsets, loops):
    """For other backends: put loops in normal form. Return each operand's offset, and a list of (extent, steps)."""
    cdef Loops* normal = &calling_scratch().job.loops
    offsets = list(offsets)
    loops = [(extent, tuple(steps)) for extent, steps in loops if extent != 1]
    if len(loops) > MAX_DIMS or not 2 <= len(offsets) <= MAX_OPERANDS:
        raise ValueError(f"there are {len(loops)} loops over {len(offsets)} operands")
    normal.ndim = len(loops)
    normal.operands = len(offsets)
    for operand in range(normal.operands):
        normal.start[operand] = offsets[operand]
    for dim in range(normal.ndim):
        extent, steps = loops[dim]
        normal.dims[dim].extent = extent
        for operand in range(normal.operands):
            normal.dims[dim].step[operand] = steps[operand]
    normalize(normal)
    return [normal.start[operand] for operand in range(normal.operands)], described_loops(normal)
