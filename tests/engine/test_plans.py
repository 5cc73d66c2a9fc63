"""The plan on both sides of each threshold, for three kinds of CPU, whichever one the tests run on."""

import functools
import math

import numpy as np
import pytest
from engines import forcing

import stridekit as sk
from stridekit import _explain
from stridekit._engine import control
from stridekit._explain import Strategy

KIB, MIB = 1 << 10, 1 << 20
MACHINES = {
    "avx2": control.machine_with(32, 16, True, (32 * KIB, 512 * KIB, 16 * MIB)),
    "avx512": control.machine_with(32, 64, True, (48 * KIB, 1 * MIB, 32 * MIB)),
    "neon": control.machine_with(16, 16, False, (64 * KIB, 1 * MIB, 0)),
}
TRANSPOSES = {"transpose", "downward transpose", "tall transpose", "small transpose"}


@pytest.fixture(params=MACHINES)
def machine(request):
    return MACHINES[request.param]


@pytest.fixture
def plan(machine):
    """`explain`, for that machine with four threads."""

    def explained(op, *args, uses=math.inf, changes=None, **kwargs):
        return _explain.explained(functools.partial(op, *args, **kwargs), machine | (changes or {}), uses)

    threads = sk.get_num_threads()
    sk.set_num_threads(4)
    yield explained
    sk.set_num_threads(threads)


def blank(*shape, dtype="u1"):
    """No page of it is ever touched."""
    return np.empty(shape, dtype)


def copy_of(plan, x, **options):
    return plan(sk.copy, x, out=blank(*x.shape, dtype=x.dtype), **options)


def kernels(explanation):
    return {strategy.kernel for strategy in explanation.strategies}


def test_a_machine_is_described_by_its_caches():
    small, large, unknown = (control.machine_with(32, 16, True, (0, 0, last)) for last in (12 * MIB, 1 << 30, 0))
    assert (small["far_bytes"], small["stream_bytes"]) == (6 * MIB, 13.5 * MIB)
    assert (unknown["stream_bytes"], large["stream_bytes"]) == (9 * MIB, 36 * MIB)
    assert [machine["shared_bytes"] for machine in MACHINES.values()] == [512 * KIB, MIB, MIB]


def test_loops_are_sorted_flipped_and_merged(plan):
    x, out = blank(50, 6, 7, dtype="f4"), blank(7, 50, 6, dtype="f4")
    assert plan(sk.permute_copy, x, (2, 0, 1)).loops == ((7, (1200, 4)), (300, (4, 28)))
    assert plan(sk.permute_copy, x, (2, 0, 1), out=out[::-1]).loops == ((7, (1200, -4)), (300, (4, 28)))
    assert plan(sk.copy, x[:, None].T, out=blank(50, 1, 6, 7, dtype="f4").T).loops == ((2100, (4, 4)),)


def test_few_elements_go_without_a_plan(plan, machine):
    count, size = machine["small_count"], machine["small_bytes"] // 2
    assert copy_of(plan, blank(2 * count)[::2]).strategy is None
    assert copy_of(plan, blank(2 * count + 2)[::2]).strategy is not None
    assert copy_of(plan, blank(machine["small_run_bytes"] // 2)).strategy is None
    assert copy_of(plan, blank(machine["small_run_bytes"] // 2 + 1)).strategy is not None
    assert copy_of(plan, blank(400, 128)[:, :64]).strategy is None
    assert copy_of(plan, blank(400, 128)[:, :63]).strategy is not None
    assert plan(sk.to_copy, blank(size // 2, dtype="i2"), "u2").strategy is None
    assert plan(sk.to_copy, blank(size // 2 + 1, dtype="i2"), "u2").kernel == "convert"


@pytest.mark.parametrize("threshold", ["shared_bytes", "far_bytes"])
def test_memory_costs_more_past_each_cache(plan, machine, threshold):
    x = blank(700, 900, dtype="u4").T
    changes = [{"shared_bytes": 0, "far_bytes": 1 << 40, threshold: 2 * x.nbytes + extra} for extra in (1, 0)]
    within, past = (copy_of(plan, x, changes=each) for each in changes)
    assert within.cycles < past.cycles


def test_tiles_are_prefetched_unless_the_cpu_foresees_them(plan, machine):
    rows = machine["least_prefetched"] // 1024
    assert not copy_of(plan, blank(rows - 1, 128, dtype="u4").T).prefetches
    assert copy_of(plan, blank(rows, 128, dtype="u4").T).prefetches
    row = machine["foreseen_row_bytes"] // 4
    with forcing(Strategy("move", "square")):
        assert copy_of(plan, blank(900, row, dtype="u2")[:, :-2:2]).prefetches
        assert not copy_of(plan, blank(900, 8 * row, dtype="u2")[:, :-2:2]).prefetches
        assert copy_of(plan, blank(900, 8 * row, dtype="u2")[:, -3::-2]).prefetches


def test_the_words_of_a_join_prefetch_unless_it_is_small(plan, machine):
    rows = machine["small_bytes"] // 80
    with forcing(Strategy("pieces", "row")):
        assert not plan(sk.cat, [blank(rows, 4)] * 10, 1).prefetches
        assert plan(sk.cat, [blank(rows + 1, 4)] * 10, 1).prefetches


def test_bands_are_offered_only_in_memory(plan, machine):
    rows = machine["far_bytes"] // 4000
    for extent, is_offered in [(rows, False), (rows + 1, True)]:
        offered = copy_of(plan, blank(extent, 1000, dtype="u2").T).strategies
        assert any(strategy.tiling == "band" for strategy in offered) == is_offered


def test_a_long_run_is_streamed_past_the_last_cache(plan, machine):
    size = machine["stream_bytes"] // 2
    assert Strategy("stream", "square") not in copy_of(plan, blank(size - 1)).strategies
    assert copy_of(plan, blank(size)).store == ("streamed" if machine["streams"] else "cached")
    assert plan(sk.cat, [blank(size // 2 - 1)] * 2).store == "cached"
    assert plan(sk.cat, [blank(size // 2)] * 2).store == ("streamed" if machine["streams"] else "cached")
    assert plan(sk.tril, blank(size // 4096 - 1, 4096)).store == "cached"
    assert plan(sk.tril, blank(size // 4096, 4096)).store == ("streamed" if machine["streams"] else "cached")


def test_tiles_of_many_runs_are_streamed_sooner(plan, machine):
    def streams(planes, extra):
        x = blank(planes, machine["stream_tiles_bytes"] // (2 * planes) + extra)
        with forcing(Strategy("small transpose", "square", after="alike")):
            return copy_of(plan, x.T).store == "streamed"

    many = machine["foreseen_runs"]  # With the target's one, there are more.
    assert (streams(many, -1), streams(many, 1), streams(many - 1, 1)) == (False, machine["streams"], False)


def test_short_runs_are_not_streamed(plan, machine):
    def strategies(run):
        x = blank(machine["stream_bytes"] // run, run)
        return kernels(plan(sk.copy, x, out=blank(len(x), run + 64)[:, :run]))

    assert "stream" not in strategies(machine["least_streamed"] - 1)
    assert ("stream" in strategies(machine["least_streamed"])) == machine["streams"]


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
def test_few_lanes_have_kernels_of_their_own(plan, machine, dtype):
    width = np.dtype(dtype).itemsize
    most, row = min(8, 32 // width), machine["vector"] // width
    for lanes in (2, 3, most, most + 1):
        for kernel, shape in (("interleave", (lanes, 9000)), ("split", (9000, lanes))):
            strategies = copy_of(plan, blank(*shape, dtype=dtype).T).strategies
            assert (Strategy(kernel, "square") in strategies) == (lanes <= most)
    assert copy_of(plan, blank(3, 9000, dtype=dtype).T).kernel == "interleave"
    assert copy_of(plan, blank(9000, 3, dtype=dtype).T).kernel == "split"
    for length in (row - 1, row):
        strategies = copy_of(plan, blank(500, 3, length, dtype=dtype).transpose(0, 2, 1)).strategies
        assert any(each.kernel == "interleave" and not each.before + each.after for each in strategies) == (
            length == row
        )


def test_short_rows_of_lanes_are_made_long_in_a_buffer(plan, machine):
    def has_planes(lanes):
        strategies = copy_of(plan, blank(900, lanes, 14).transpose(0, 2, 1)).strategies
        return any(strategy.before == "planar" for strategy in strategies)

    assert has_planes(machine["most_lanes"]) and not has_planes(machine["most_lanes"] + 1)
    patches = blank(3, 16, 14, 16, 14).transpose(1, 3, 2, 4, 0)
    assert copy_of(plan, patches).kernel in ("interleave", "shuffle")


def test_transposes_need_a_width_that_zips(plan, machine):
    for dtype in ("u1", "u2", "u4", "u8"):
        explanation = copy_of(plan, blank(150, 170, dtype=dtype).T)
        assert explanation.kernel in TRANSPOSES
        assert ("tall transpose" in kernels(explanation)) == (machine["vector"] > 16)
    for dtype in ("V3", "V16"):
        assert not kernels(copy_of(plan, blank(150, 170, dtype=dtype).T)) & TRANSPOSES


def test_rgb_pixels_have_a_transpose_of_their_own(plan):
    assert plan(sk.permute_copy, blank(200, 300, 3), (1, 0, 2)).kernel == "triple transpose"
    assert "triple transpose" not in kernels(plan(sk.permute_copy, blank(200, 7, 3), (1, 0, 2)))


def test_rows_a_power_of_two_apart_cost_more_to_go_across(plan):
    def cost(pitch):
        strategies = copy_of(plan, blank(200, pitch, dtype="f4")[:, :200].T).strategies
        return strategies[Strategy("small transpose", "square")]

    assert cost(1024) > 1.5 * cost(1040)


def test_a_shuffle_takes_eight_loads_at_most(plan):
    assert copy_of(plan, blank(9000, 2)[:, 0]).kernel == "shuffle"
    assert "shuffle" in kernels(copy_of(plan, blank(2000, 8)[:, 0]))
    assert "shuffle" not in kernels(copy_of(plan, blank(2000, 16)[:, 0]))


def test_a_shuffle_may_reach_across_a_vector_of_two_windows(plan, machine):
    def is_wide(x, **options):
        return "wide shuffle" in kernels(copy_of(plan, x, **options))

    has_two = machine["vector"] > machine["window"]
    assert is_wide(blank(9000, 3)[:, ::-1]) == is_wide(blank(9000, 3, 3, dtype="f4").transpose(0, 2, 1)) == has_two
    assert not is_wide(blank(9000, 3)[:, ::-1], uses=1)
    # Bytes come from one load, and words from several.
    by_column = Strategy("wide shuffle", "square")
    assert by_column not in copy_of(plan, blank(9000, 40)[:, 0]).strategies
    assert (by_column in copy_of(plan, blank(9000, 3, dtype="u4")[:, 0]).strategies) == has_two


def test_a_conversion_needs_runs(plan, machine):
    def converts_in_place(run):
        x = blank(4000, run + 3, dtype="i2")[:, :run]
        return "convert" in kernels(plan(sk.to_copy, x, "f4"))

    assert converts_in_place(machine["least_converted"]) and not converts_in_place(machine["least_converted"] - 1)


def test_scales_are_laid_out_only_where_their_runs_are_short(plan):
    x, scales = blank(300, 1024, dtype="f4"), np.ones((300, 32), "f4")
    assert plan(sk.quantize, x, scales, dim=1, block_size=32).stages == ("convert",)
    by_channel = plan(sk.quantize, x.reshape(-1, 3), np.ones(3, "f4"), dim=1)
    assert by_channel.stages[-1] == "convert" and len(by_channel.stages) == 2


def test_tiles_have_the_size_that_the_machine_gives(plan, machine):
    x = blank(3, 1 << 16).T
    for size in (4 * KIB, 16 * KIB):
        with forcing(Strategy("interleave", "square")):
            explanation = copy_of(plan, x, changes={"tile_bytes": size})
        assert size // 2 < math.prod(explanation.tile) <= size
        assert explanation.tiles * math.prod(explanation.tile) == x.size


def test_a_large_table_is_prefetched(plan, machine):
    rows, indices = machine["far_table_bytes"] // 8, np.zeros(1 << 19, "i8")
    assert not plan(sk.index_select, blank(rows - 2, dtype="u8"), 0, indices).prefetches
    assert plan(sk.index_select, blank(rows, dtype="u8"), 0, indices).prefetches


def test_so_is_a_smaller_table_whose_lines_are_seldom_picked_again(plan, machine):
    def prefetches(lines, picks):
        return plan(sk.index_select, blank(8 * lines, dtype="u8"), 0, np.zeros(picks, "i8")).prefetches

    lines, reuse = 2 * machine["nearest_cache"] // 64, machine["fresh_reuse"]
    assert prefetches(lines, reuse * lines) and not prefetches(lines, (reuse + 1) * lines)
    assert not prefetches(lines // 4, reuse * lines // 4)


def test_the_same_few_indices_are_a_listed_dim(plan):
    def is_listed(rows, picks):
        explanation = plan(sk.index_select, blank(rows, 3000, dtype="f4"), 1, np.zeros(picks, "i8"))
        return explanation.loops[-1][1][1] is None

    assert is_listed(64, 256) and not is_listed(63, 256) and not is_listed(64, 257)


def test_a_table_in_fortran_order_is_picked_from_a_few_columns_at_a_time(plan):
    explanation = plan(sk.index_select, blank(256, 50_000, dtype="f4").T, 0, np.zeros(50_000, "i8"))
    assert explanation.tile[1] <= 16


def test_wide_pieces_are_joined_in_the_order_of_the_whole(plan, machine):
    wide = machine["wide_piece"]
    assert kernels(plan(sk.cat, [blank(900, wide)] * 3, 1)) == {"pieces"}
    assert kernels(plan(sk.cat, [blank(900, wide - 1)] * 3, 1)) > {"pieces"}
    assert plan(sk.stack, [blank(90_000)] * 3, 1).kernel == "interleave"
    assert plan(sk.unbind_copy, blank(90_000, 3), 1).kernel == "split"


@pytest.mark.parametrize(("threads", "least"), [(1, 256), (4, 64)])
def test_a_large_scatter_streams_shorter_rows_where_threads_share_them(plan, machine, threads, least):
    def store(width):
        x = blank(machine["stream_bytes"] // width, width)
        return plan(sk.index_copy, x, 0, np.arange(len(x)), blank(*x.shape), out=x).store

    sk.set_num_threads(threads)
    assert (store(least - 1), store(least)) == ("cached", "streamed" if machine["streams"] else "cached")


def test_a_scatter_is_shared_by_a_free_dim_or_else_by_stripes(plan):
    x, y = blank(2, 8192, 1024, dtype="f4")
    columns, rows = (plan(sk.index_copy, x, dim, np.arange(x.shape[dim]), y, out=x) for dim in (1, 0))
    assert (columns.kernel, columns.tiles, columns.threads) == ("place", 8192, 4)
    assert (rows.kernel, rows.tiles, rows.threads) == ("place", 4, 4)


def test_two_threads_share_a_scatter_of_words_only_past_the_nearer_caches(plan, machine):
    def threads(size):
        x = blank(size // 8, dtype="f8")
        return plan(sk.index_copy, x, 0, np.arange(len(x)), blank(len(x), dtype="f8"), out=x).jobs[-1].threads

    sk.set_num_threads(2)
    assert (threads(machine["far_table_bytes"] // 2), threads(machine["far_table_bytes"] * 2)) == (1, 2)


def test_short_rows_of_words_are_not_shared_by_stripes(plan, machine):
    def threads(columns):
        x = blank(machine["far_bytes"] // 2 // columns, columns, dtype="f4")
        return plan(sk.scatter, x, 0, np.zeros(x.shape, "i8"), blank(*x.shape, dtype="f4"), out=x).threads

    assert (threads(63), threads(64)) == (1, 4)


def test_small_matrices_take_a_mask(plan):
    assert plan(sk.tril, blank(900, 8, 8)).kernel == "triangle mask"
    assert kernels(plan(sk.tril, blank(900, 64, 64))) == {"triangle", "triangle mask"}
    assert kernels(plan(sk.tril, blank(900, 64, 65))) == {"triangle"}
    assert plan(sk.tril, blank(2, 8, 8)).kernel == "triangle"


@pytest.mark.parametrize(
    ("threshold", "attribute", "values"),
    [
        ("thread_cycles", "threads", (1, 4)),
        ("wake_cycles", "wakes", (False, True)),
        ("unlock_cycles", "releases_gil", (False, True)),
    ],
)
def test_a_long_job_is_shared(plan, machine, threshold, attribute, values):
    sizes = [round(8000 * 1.1**power) for power in range(75)]
    changes = {"task_cycles": 1, "wake_bytes": 1 << 40}
    explanations = [plan(sk.cat, [blank(size)] * 2, changes=changes) for size in sizes]
    assert {getattr(each, attribute) for each in explanations if each.cycles < machine[threshold]} == {values[0]}
    assert {getattr(each, attribute) for each in explanations if each.cycles >= machine[threshold]} == {values[1]}


def test_each_thread_gets_a_task_at_least(plan):
    parts = [blank(MIB)] * 2
    cycles = plan(sk.cat, parts).cycles
    assert [plan(sk.cat, parts, changes={"task_cycles": cycles / share}).threads for share in (2.9, 3.1)] == [2, 3]


def test_a_large_footprint_wakes_a_worker_whatever_the_estimate(plan, machine):
    size, changes = machine["wake_bytes"] // 2, {"wake_cycles": 1e12}
    assert not copy_of(plan, blank(size - 1), changes=changes).wakes
    assert copy_of(plan, blank(size), changes=changes).wakes


def test_a_short_job_takes_its_first_legal_strategy(plan):
    x = blank(400, 300).T
    assert {strategy.tiling for strategy in copy_of(plan, x, uses=1).strategies} == {"square"}
    assert len({strategy.tiling for strategy in copy_of(plan, x).strategies}) > 1


def test_a_search_takes_a_share_of_the_time_that_its_plan_has_run(plan):
    x = blank(40, 7, 14).transpose(0, 2, 1)
    eager = {"least_search_cycles": 0}
    seen = [len(copy_of(plan, x, uses=uses, changes=eager).strategies) for uses in (1, 64, math.inf)]
    assert 0 < seen[0] < seen[1] < seen[2]


def test_long_shuffles_are_planned_only_for_a_job_that_has_moved_enough(plan, machine):
    x = blank(500, 2, 3, 2, 3, 2, 3)[:, ::-1, :, ::-1, :, ::-1]
    uses, square = machine["thorough_bytes"] / (2 * x.nbytes), Strategy("shuffle", "square")
    hasty, thorough = (copy_of(plan, x, uses=uses * factor).strategies[square] for factor in (0.99, 1.01))
    assert thorough < hasty


def test_a_new_job_writes_a_repeated_element_in_long_runs(plan):
    planes = np.broadcast_to(blank(164, 1, dtype="i2"), (164, 26190))
    assert copy_of(plan, planes, uses=1).tile[-1] >= 4096
