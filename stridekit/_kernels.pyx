"""The CPU's primitives: copy, cat and stack, gather, scatter, triangle and masks. Each describes its views as a job,
which is then planned and run.

    _plan/   finds the cheapest strategy for a job, and lays it out as a plan
    _cpu/    has the typed-memoryview kernels, which are built once for each instruction set
    _run/    runs a plan's kernels, tile by tile and on threads
"""

cimport cython
cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer

from stridekit._cpu.table cimport STRIPES, Kernels
from stridekit._plan.address cimport address
from stridekit._plan.codings cimport CODES, GIVEN, CodingPlan, Scaling, Scheme, plan_cast, plan_coding
from stridekit._plan.drafts cimport start_search
from stridekit._plan.formats cimport Format, format_from
from stridekit._plan.gathers cimport gather_footprint, repeated_indices
from stridekit._plan.loops cimport (
    INDICES, LISTED, MAX_DIMS, MAX_OPERANDS, MAX_PARTS, SOURCE, TARGET, Loop, Loops, ceil_div, count_of, drop_dim,
    merge_dims, normalize,
)
from stridekit._plan.machine cimport Machine, described_machine
from stridekit._plan.masks cimport Compress, Select, plan_select, stretch_for, traffic_cost
from stridekit._plan.planner cimport KEPT_PLANS, PlanCache
from stridekit._plan.plans cimport (
    CHECK, CLIP, COPY, GATHER, JOIN, RAISE, WRAP, Job, Mode, Primitive, Strategy, Term, footprint_of, start_job,
)
from stridekit._plan.scatters cimport Scatter, plan_scatter
from stridekit._plan.steps cimport CAST, DEQUANTIZE, ENCODE, PACK, QUANTIZE, ROUND, UNPACK, Recipe, plan_steps
from stridekit._plan.triangles cimport Triangle, orient_triangle, plan_triangle
from stridekit._run.calls cimport Engine, calling_scratch, machine_for, run_job, run_shared
from stridekit._run.codings cimport run_coding
from stridekit._run.masks cimport run_compress, run_count, run_select
from stridekit._run.padded cimport run_padded
from stridekit._run.parts cimport run_parts
from stridekit._run.reports cimport described_loops, report, report_kernel
from stridekit._run.scatters cimport run_scatter
from stridekit._run.scratch cimport Scratch
from stridekit._run.small cimport copy_small, join_small, take_small
from stridekit._run.tiles cimport read_index
from stridekit._run.triangles cimport run_triangle, triangle_units
from stridekit._runtime.memory cimport new_result
from stridekit._runtime.pool cimport SCRATCH_BYTES, thread_limit
from stridekit._runtime.system cimport atomic_set, atomic_swap, cache_size, map_pages, unmap_pages

import importlib

import numpy as np

from stridekit._plan.formats import format_of as row_of
from stridekit._runtime.system import instruction_sets

cnp.import_array()

MAX_LOOKUPS = MAX_PARTS
cdef dict RULES = {
    "cast": CAST, "round": ROUND, "quantize": QUANTIZE, "dequantize": DEQUANTIZE, "pack": PACK, "unpack": UNPACK,
    "encode": ENCODE,
}
cdef tuple SCHEMES = (None, "absmax", "minmax", "signed", "mx", "extremes")  # In the order of `Scheme`.
cdef dict known_formats = {}  # The bytes of a Format, by the class of its dtype.

cdef Engine engine
cdef Strategy forced
cdef str isa

assert sizeof(Scratch) <= SCRATCH_BYTES


cpdef View allocate(View layout, bint aligned):
    """Give a dense layout an array."""
    layout.attach(new_result(<cnp.dtype>layout.dtype, layout.ndim, layout.extents, layout.steps, aligned))
    return layout


cpdef move(View target, View source):
    """The copy that keeps the bits."""
    if target.itemsize != source.itemsize:
        raise TypeError(f"a copy from {source.dtype} to {target.dtype} needs a conversion")
    if source.itemsize and target.count():
        scratch = new_job(COPY, target, source, NULL)
        scratch.job.footprint = footprint_of(&scratch.job)
        run_job(&engine, scratch)


cpdef convert(View target, View source, Conversion conversion):
    """The copy that converts."""
    cdef Recipe recipe = conversion_recipe(conversion, source.dtype, target.dtype)
    if target.count():
        scratch = new_job(COPY, target, source, &recipe)
        if recipe.scale_width:
            add_view(&scratch.job.loops, conversion.scale)
            add_view(&scratch.job.loops, conversion.shift)
        scratch.job.footprint = footprint_of(&scratch.job)
        run_job(&engine, scratch)


cpdef bint join(Parts parts, Conversion conversion) except -1:
    """Cat and stack, and the cuts that undo them. Returns False if the parts are better copied one by one.

    They have one dtype, and a cut has no conversion. Scales have the shape of each part.
    """
    cdef View whole = parts.whole
    cdef Recipe recipe
    if len(parts.items) == 1:
        return False
    if not (whole.itemsize and whole.count()):
        return True
    if conversion is not None:
        recipe = conversion_recipe(conversion, parts.items[0].dtype, whole.dtype)
    cdef Scratch* scratch = calling_scratch()
    cdef Job* job = &scratch.job
    start_job(job, JOIN, whole.itemsize, whole.itemsize, NULL if conversion is None else &recipe)
    job.footprint = whole.count() * (job.width + job.target_width)
    return run_parts(&engine, scratch, parts, conversion)


cpdef small_copy(View source, out):
    """As `Driver.small_copy`."""
    return copy_small(&engine, source, out)


cpdef small_join(list items, bint stacks, out):
    """As `Driver.small_join`."""
    return join_small(&engine, items, stacks, out)


cpdef small_take(table, indices, bint wraps, out):
    """As `Driver.small_take`."""
    return take_small(&engine, table, indices, wraps, out)


cpdef bint join_padded(View whole, list items, View constant, Py_ssize_t lead, Conversion conversion) except -1:
    """As `Driver.join_padded`."""
    cdef Recipe recipe
    if not (whole.itemsize and whole.is_contiguous()):
        return False
    if conversion is not None:
        recipe = conversion_recipe(conversion, items[0].dtype, whole.dtype)
    cdef Scratch* scratch = calling_scratch()
    start_job(&scratch.job, JOIN, whole.itemsize, whole.itemsize, NULL if conversion is None else &recipe)
    scratch.job.footprint = whole.count() * (scratch.job.width + whole.itemsize)
    return run_padded(&engine, scratch, whole, items, constant, lead)


cpdef bint gather(View target, View source, tuple lookups, bint casts) except -1:
    """Returns False on a bad index. None is ever followed, even if another thread changes it meanwhile."""
    cdef Recipe recipe
    cdef Lookup term
    if not target.count():
        return True
    if casts:
        recipe = recipe_for("cast", source.dtype, target.dtype)
    cdef Scratch* scratch = new_job(GATHER, target, source, &recipe if casts else NULL)
    cdef Job* job = &scratch.job
    for term in lookups:
        if term.extent < 1:
            return False
        job.terms[job.loops.operands - INDICES] = term_of(term)
        add_view(&job.loops, term.index)
    normalize(&job.loops)
    job.footprint = gather_footprint(job)
    if len(lookups) == 1 and job.footprint > engine.machine.unplanned_bytes and not list_indices(scratch):
        return False
    return run_job(&engine, scratch)


cdef bint list_indices(Scratch* scratch) noexcept:
    """Where the same few indices pick from each of many rows, as when channels are chosen, the gather is a copy with a
    listed dim. Returns False on a bad index."""
    cdef Job* job = &scratch.job
    cdef int dim = repeated_indices(job)
    if dim < 0:
        return True
    cdef Loop* row = &job.loops.dims[dim]
    for number in range(row.extent):
        index = read_index(job.loops.start[INDICES] + number * row.step[INDICES], &job.terms[0])
        if index < 0:
            return False
        scratch.listed[number] = index * job.terms[0].stride + number * row.step[SOURCE]
    job.primitive, job.listed, job.loops.operands, row.step[SOURCE] = COPY, scratch.listed, INDICES, LISTED
    return True


cpdef bint check(Lookup term) except -1:
    """Whether all of a lookup's indices are good."""
    cdef View index = term.index
    if not index.count() or term.extent < 1 or term.mode == "clip":
        return not index.count() or term.extent >= 1
    cdef Scratch* scratch = new_job(CHECK, index, index, NULL)
    cdef Loops* loops = &scratch.job.loops
    add_view(loops, index)
    for dim in reversed(range(loops.ndim)):
        if loops.dims[dim].step[INDICES] == 0:
            drop_dim(loops, dim)
    scratch.job.terms[0], scratch.job.footprint = term_of(term), count_of(loops) * index.itemsize
    return run_job(&engine, scratch)


def scatter(View target, View source, lookups):
    """Returns False on a bad index. None is ever followed, even if another thread changes it meanwhile."""
    cdef Lookup term
    cdef Scatter plan
    cdef Scratch* scratch = new_job(GATHER, target, source, NULL)
    cdef Job* job = &scratch.job
    for term in lookups:
        if term.extent < 1:
            return False
        own = &job.terms[job.loops.operands - INDICES]
        own[0] = term_of(term)
        own.is_signed |= own.width >= 4 and own.extent >> 8 * own.width - 1 == 0  # Good ones read the same.
        add_view(&job.loops, term.index)
    job.footprint = 2 * target.count() * target.itemsize
    plan_scatter(&plan, job, machine_for(&engine, scratch), min(thread_limit(), <Py_ssize_t>STRIPES))
    if scratch.explanations != NULL:
        return report_kernel(scratch, "place", plan.cost, plan.units, plan.streams, plan.ahead)
    return run_shared(&engine, scratch, run_scatter, &plan, plan.units, plan.cost)


def select(View target, View mask, View chosen, View other):
    cdef Select plan
    cdef Scratch* scratch = new_job(COPY, target, chosen, NULL)
    cdef Job* job = &scratch.job
    job.footprint = footprint_of(job) + target.count() * (1 + target.itemsize)
    add_view(&job.loops, other)
    add_view(&job.loops, mask)
    normalize(&job.loops)
    plan_select(&plan, job, machine_for(&engine, scratch))
    if scratch.explanations != NULL:
        report_kernel(scratch, "select", plan.cost, plan.units, plan.streams, False)
    else:
        run_shared(&engine, scratch, run_select, &plan, plan.units, plan.cost)


@cython.final
cdef class Marks:
    """The elements of `spread` that a contiguous `mask` marks, in C order. It has the mask's dims, and then a run.

    They are counted also while a call is explained, since shapes depend on the `total`.
    """

    cdef readonly Py_ssize_t total
    cdef View spread, mask
    cdef Compress plan
    cdef Py_ssize_t width, units
    cdef bytearray starts

    def __init__(self, View spread, View mask):
        cdef Compress* plan = &self.plan
        plan.mask, plan.flags = <address>mask.data + mask.offset, mask.count()
        self.spread, self.mask, self.width = spread, mask, spread.count() // plan.flags * spread.itemsize
        plan.stretch = stretch_for(&engine.machine, plan.flags, self.width)
        self.units = ceil_div(plan.flags, plan.stretch)
        self.starts = bytearray((self.units + 1) * sizeof(Py_ssize_t))
        plan.starts = <Py_ssize_t*><char*>self.starts
        cdef Scratch* scratch = self.new_job(mask, 1, plan.flags // 2)
        cost = traffic_cost(machine_for(&engine, scratch), &scratch.job)
        run_shared(&engine, scratch, run_count, plan, self.units, cost)
        if scratch.explanations != NULL:
            report_kernel(scratch, "count", cost, self.units, False, False)
        for unit in range(self.units):
            plan.starts[unit + 1] += plan.starts[unit]
        self.total = plan.starts[self.units]

    def move(self, View packed, bint unpacks):
        """To `packed`, which has one dim for the mask's and then a run; or if it `unpacks`, from there."""
        cdef Compress* plan = &self.plan
        plan.packed, plan.packed_step, plan.unpacks = <address>packed.data + packed.offset, packed.steps[0], unpacks
        cdef Scratch* scratch = self.new_job(self.spread, self.width, plan.flags + 2 * self.total * self.width)
        cdef const Machine* machine = machine_for(&engine, scratch)
        cost = traffic_cost(machine, &scratch.job) + self.total * machine.costs.pick
        if scratch.explanations != NULL:
            report_kernel(scratch, "expand" if unpacks else "compress", cost, self.units, False, False)
        else:
            run_shared(&engine, scratch, run_compress, plan, self.units, cost)

    cdef Scratch* new_job(self, View view, Py_ssize_t width, Py_ssize_t footprint) except NULL:
        cdef Scratch* scratch = calling_scratch()
        start_job(&scratch.job, COPY, width, width, NULL)
        add_view(&scratch.job.loops, view, view.ndim - self.mask.ndim)
        merge_dims(&scratch.job.loops)
        scratch.job.footprint = footprint
        return scratch


cpdef triangle(View target, View source, Py_ssize_t diagonal, bint upper):
    if not (source.itemsize and target.count()):
        return
    cdef Scratch* scratch = calling_scratch()
    cdef Triangle* plan = describe_triangle(scratch, target, source, diagonal, upper)
    if not plan.copies:  # Copy all, and then work on the target alone.
        move(target, source)
        describe_triangle(scratch, target, target, diagonal, upper).copies = False
    start_search(&scratch.draft.search, 0, engine.forced)
    plan_triangle(plan, &scratch.draft.search, machine_for(&engine, scratch))
    if scratch.explanations != NULL:
        report(scratch, scratch.draft.search.best.strategy, plan.cost, triangle_units(plan), plan.streams)
    else:
        run_shared(&engine, scratch, run_triangle, plan, triangle_units(plan), plan.cost)


cdef Triangle* describe_triangle(Scratch* scratch, View target, View source, Py_ssize_t diagonal, bint upper) noexcept:
    cdef Triangle* plan = &scratch.triangle
    cdef Job* job = &scratch.job
    start_job(job, COPY, source.itemsize, source.itemsize, NULL)
    add_view(&job.loops, target, 2)
    add_view(&job.loops, source, 2)
    normalize(&job.loops)
    for side in range(2):
        loop, dim = &plan.columns if side else &plan.rows, source.ndim - 2 + side
        loop.extent, loop.step[TARGET], loop.step[SOURCE] = source.extents[dim], target.steps[dim], source.steps[dim]
    job.footprint, plan.job, plan.diagonal, plan.upper = 2 * source.count() * source.itemsize, job, diagonal, upper
    orient_triangle(plan, source.itemsize)
    return plan


def code_blocks(str rule, View codes, View values, View scale, View shift, coding, tuple ranges):
    """Quantization in one pass, that finds its scales or has packed codes, with arithmetic in float32.

    `ranges` are those of `Scaling`. Returns False if the views do not lie well for it, or a block has no scale.
    """
    cdef CodingPlan plan
    cdef Format single = format_of(np.dtype(np.float32))
    cdef Scheme scheme = <Scheme><int>SCHEMES.index(coding.scheme)
    plan.scaling = Scaling(scheme, ranges[0], ranges[1], ranges[2], ranges[3], ranges[4], ranges[5])
    plan.decodes, plan.has_codes = rule == "dequantize", codes is not None
    plan.is_packed = plan.has_codes and coding.packed
    source, target = (coding.dtype, values.dtype) if plan.decodes else (values.dtype, coding.dtype)
    cdef Recipe recipe = recipe_for(rule, source, target)
    recipe.scale_width, recipe.bounds = 4, 0 if coding.limits is None else bounds_of(coding.limits, target)
    plan_steps(&plan.steps, &recipe)
    if plan.scaling.scheme != GIVEN:
        plan_cast(&plan.to_scales, single, format_of(scale.dtype))
        plan_cast(&plan.from_scales, format_of(scale.dtype), single)
        plan_cast(&plan.to_shifts, single, format_of(shift.dtype))
    if plan.is_packed:
        codes = codes.restrided(codes.shape, [*[2 * stride for stride in codes.strides[:codes.ndim - 1]], 1])
    cdef Scratch* scratch = new_job(COPY, values, codes if plan.has_codes else values, &recipe)
    cdef Loops* loops = &scratch.job.loops
    loops.start[CODES] <<= plan.is_packed
    add_view(loops, scale)
    add_view(loops, shift)
    if not plan_coding(&plan, loops, machine_for(&engine, scratch)):
        return False
    if scratch.explanations != NULL:
        return report_kernel(scratch, "blocks", plan.cost, plan.units, plan.streams, plan.scaling.scheme != GIVEN)
    return run_shared(&engine, scratch, run_coding, &plan, plan.units, plan.cost)


cdef inline Scratch* new_job(Primitive primitive, View target, View source, const Recipe* recipe) except NULL:
    """No Python code may run from here until the job is done, since it could start another."""
    cdef Scratch* scratch = calling_scratch()
    start_job(&scratch.job, primitive, source.itemsize, target.itemsize, recipe)
    add_view(&scratch.job.loops, target)
    add_view(&scratch.job.loops, source)
    return scratch


cdef inline void add_view(Loops* loops, View view, Py_ssize_t left_out=0) noexcept:
    """As the next operand, without its last `left_out` dims. All have one shape."""
    cdef Py_ssize_t dim
    cdef Loop* loop = loops.dims
    loops.start[loops.operands] = <address>view.data + view.offset
    for dim in reversed(range(view.ndim - left_out)):
        if view.extents[dim] > 1:
            loop.extent, loop.step[loops.operands] = view.extents[dim], view.steps[dim]
            loop += 1
    loops.ndim, loops.operands = loop - loops.dims, loops.operands + 1


cdef inline Term term_of(Lookup term) noexcept:
    cdef cnp.dtype dtype = <cnp.dtype>term.index.dtype
    cdef Mode mode = WRAP if term.mode == "wrap" else RAISE if term.mode == "raise" else CLIP
    cdef bint is_signed = cnp.PyTypeNum_ISSIGNED(dtype.type_num), is_swapped = not cnp.PyArray_ISNBO(dtype.byteorder)
    return Term(term.extent, term.stride, term.index.itemsize, mode, is_signed, is_swapped)


cdef Format format_of(dtype) except *:
    known = known_formats.get(type(dtype))
    cdef Format format
    if known is not None:
        format = (<Format*><char*><bytes>known)[0]
    else:
        format = format_from(row_of(dtype), dtype.itemsize)
        known_formats[type(dtype)] = (<char*>&format)[:sizeof(Format)]
    format.is_swapped = format.width > 1 and not cnp.PyArray_ISNBO((<cnp.dtype?>dtype).byteorder)
    return format


cpdef bint has_format(dtype) except -1:
    """Whether the kernels convert a dtype."""
    return format_of(dtype).width


cdef inline Recipe recipe_for(str rule, source, target) except *:
    return Recipe(RULES[rule], format_of(source), format_of(target), 0, False, 0, 0)


cdef inline Recipe conversion_recipe(Conversion conversion, source, target) except *:
    cdef Recipe recipe = recipe_for(conversion.rule, source, target)
    recipe.scale_width = 0 if conversion.scale is None else conversion.scale.itemsize
    if conversion.nan is not None:
        recipe.replaces_nan, recipe.nan = True, int.from_bytes(np.array(conversion.nan, target).tobytes(), "little")
    recipe.bounds = 0 if conversion.limits is None else bounds_of(conversion.limits, target)
    return recipe


cdef unsigned long long bounds_of(tuple limits, dtype) except? 0:
    low, high = np.array(limits, dtype.newbyteorder("=")).view(f"u{dtype.itemsize}").tolist()
    return high << 32 | low


cdef class KeptPlans:
    """Plans of its own for an object that repeats one call, as a `Reorder` does. Other calls do not push them out."""

    cdef PlanCache* cache
    cdef Py_ssize_t is_in_use

    def __dealloc__(self):
        if self.cache != NULL:
            unmap_pages(<char*>self.cache, sizeof(PlanCache))

    def run(self, function, *arguments):
        """While one thread has them, the others use their own."""
        cdef Scratch* scratch = calling_scratch()
        cdef PlanCache* before = scratch.lent_cache
        if atomic_swap(&self.is_in_use, 1):
            return function(*arguments)
        if self.cache == NULL:
            self.cache = <PlanCache*>map_pages(sizeof(PlanCache))
        if self.cache != NULL:
            self.cache.is_thorough, scratch.lent_cache = True, self.cache
        try:
            return function(*arguments)
        finally:
            scratch.lent_cache = before
            atomic_set(&self.is_in_use, 0)

    def __len__(self):
        return 0 if self.cache == NULL else sum([self.cache.entries[slot].uses > 0 for slot in range(KEPT_PLANS)])


def normal_form(offsets, loops):
    """For other backends: the offset of each operand and a list of (extent, steps), as the CPU would order them."""
    cdef Loops* own = &calling_scratch().job.loops
    offsets, loops = list(offsets), [(extent, tuple(steps)) for extent, steps in loops if extent != 1]
    if len(loops) > MAX_DIMS or not 2 <= len(offsets) <= MAX_OPERANDS:
        raise ValueError(f"there are {len(loops)} loops over {len(offsets)} operands")
    own.ndim, own.operands = len(loops), len(offsets)
    for operand in range(own.operands):
        own.start[operand] = offsets[operand]
        for dim in range(own.ndim):
            own.dims[dim].extent, own.dims[dim].step[operand] = loops[dim][0], loops[dim][1][operand]
    normalize(own)
    return [own.start[operand] for operand in range(own.operands)], described_loops(own)


def available_isas():
    return instruction_sets()


def current_isa():
    return isa


def use_isa(str name):
    global isa
    if name not in available_isas():
        raise ValueError(f"the instruction set {name!r} is not one that this CPU runs: {', '.join(available_isas())}")
    engine.kernels = <Kernels*>PyCapsule_GetPointer(importlib.import_module(f"stridekit._cpu.{name}").kernels, NULL)
    caches = cache_size(1), cache_size(2), cache_size(3)
    use_machine(machine_with(engine.kernels.vector, engine.kernels.window, engine.kernels.streams, caches))
    isa = name


def machine_with(vector, window, streams, caches):
    """The description of any CPU, as a dict."""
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
    """Use a strategy, given as the numbers that `explained` reports, wherever it is legal; `None` ends that."""
    engine.forced = NULL
    if strategy is not None:
        forced.kernel, forced.tiling, forced.before, forced.after, forced.converting = strategy
        engine.forced = &forced
    engine.edition += 1


def explained(call, machine, double uses):
    """Make a call in which this thread's jobs are planned but not run, and return a dict for each.

    Without a machine, it is the one in use, and a job that has run gets the strategy that holds it.
    """
    cdef Scratch* scratch = calling_scratch()
    cdef void* before = scratch.explanations
    cdef list explanations = []
    scratch.explained_machine = engine.machine if machine is None else <Machine>machine
    scratch.explanations, scratch.explains_holders, scratch.explained_uses = <void*>explanations, machine is None, uses
    try:
        call()
    finally:
        scratch.explanations = before
    return explanations


cdef bint start_gil_hold(bint is_needed) except -1:
    """If needed, make this thread's jobs keep the GIL; the workers still help. Give the result to `end_gil_hold`."""
    cdef Scratch* scratch = calling_scratch()
    cdef bint outer = scratch.holds_gil
    scratch.holds_gil = outer or is_needed
    return outer


cdef int end_gil_hold(bint outer) except -1:
    calling_scratch().holds_gil = outer
    return 0


def is_explaining():
    return calling_scratch().explanations != NULL


def leaves_to_numpy():
    """Ask this before NumPy does a job. While a call is explained, it notes that job and returns False."""
    cdef void* explanations = calling_scratch().explanations
    if explanations != NULL:
        (<list>explanations).append(None)
    return explanations == NULL
