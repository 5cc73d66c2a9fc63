# The kernel that picks the same columns from many rows, for elements of 1, 2, 4 or 8 bytes.
#
# A "band" has as many rows as a lane of 16 bytes has elements. The kernel transposes a band into a buffer, where each
# column is then one lane. It loads the lanes that the indices name, and transposes them back. So one load picks an
# element for every row of the band. Here it picks the columns 2, 0, 2 and 1:
#
#     table                   buffer                the loads             target
#     a0 a1 a2 a3             a0 b0 c0 d0           a2 b2 c2 d2           a2 a0 a2 a1
#     b0 b1 b2 b3     -->     a1 b1 c1 d1    -->    a0 b0 c0 d0    -->    b2 b0 b2 b1
#     c0 c1 c2 c3             a2 b2 c2 d2           a2 b2 c2 d2           c2 c0 c2 c1
#     d0 d1 d2 d3             a3 b3 c3 d3           a1 b1 c1 d1           d2 d0 d2 d1
#
# Both transposes take one vector from each row at a time. The last vector of a row overlaps the one before it, as does
# the last band of a tile, so the kernel stays within its rows. The CPU's own prefetch cannot follow so many short rows
# at once, so the kernel prefetches a later band from end to end as it goes.

from stridekit._engine.kernels.checks cimport CHECKED, require
from stridekit._engine.kernels.prefetches cimport prefetch_run
from stridekit._engine.kernels.vectors cimport VECTOR, load, load_lanes, store, store_lane, vector, zip_rounds
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.direct_gathers cimport PACKED_BYTES, Banding
from stridekit._engine.plan.loops cimport SOURCE, TARGET, ceil_div
from stridekit._engine.plan.machine cimport LANE


cdef struct BandSide:  # This says how a band lies in the target or in the table.
    Py_ssize_t length  # A row has this many elements.
    Py_ssize_t step  # The rows lie this many bytes apart.
    Py_ssize_t ahead  # The band that is prefetched starts this many bytes after the present one.
    Py_ssize_t sweep  # This many bytes of that band are prefetched for each vector of a row.


cdef inline void pick_columns(const Banding* banding, address target, address table, address buffer) noexcept nogil:
    """Fill one tile of the target. `buffer` needs a lane for each column of the table."""
    if CHECKED:
        check_banding(banding)
    if banding.width == 1:
        pick_from_bands(banding, target, table, buffer, 1)
    elif banding.width == 2:
        pick_from_bands(banding, target, table, buffer, 2)
    elif banding.width == 4:
        pick_from_bands(banding, target, table, buffer, 4)
    else:
        pick_from_bands(banding, target, table, buffer, 8)


cdef inline void check_banding(const Banding* banding) noexcept nogil:
    require(banding.width in (1, 2, 4, 8), "a band has elements of 1, 2, 4 or 8 bytes")
    require(banding.rows.extent * banding.width >= LANE, "a tile has at least one band")
    require(banding.lengths[SOURCE] * LANE <= PACKED_BYTES, "a band fits the buffers")
    for operand in range(2):
        require(banding.lengths[operand] * banding.width >= VECTOR, "a row of a band has at least one vector")
    for j in range(banding.lengths[TARGET]):
        require(0 <= banding.columns[j] < banding.lengths[SOURCE], "each picked column lies in the table")


cdef inline void pick_from_bands(
    const Banding* banding, address target, address table, address buffer, Py_ssize_t width
) noexcept nogil:
    """Do the work of `pick_columns`. `width` is a constant."""
    cdef Py_ssize_t height = LANE // width
    cdef Py_ssize_t rows = banding.rows.extent
    cdef BandSide in_target = side_of(banding, TARGET, width)
    cdef BandSide in_table = side_of(banding, SOURCE, width)
    for number in range(ceil_div(rows, height)):
        top = min(number * height, rows - height)
        turn_rows_into_lanes(buffer, table + top * in_table.step, in_table, width)
        turn_lanes_into_rows(target + top * in_target.step, in_target, buffer, banding.columns, width)


cdef inline BandSide side_of(const Banding* banding, int operand, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t step = banding.rows.step[operand]
    cdef Py_ssize_t vectors = ceil_div(banding.lengths[operand] * width, VECTOR)
    return BandSide(banding.lengths[operand], step, banding.rows_ahead * step, ceil_div(LANE // width * step, vectors))


cdef inline void turn_rows_into_lanes(address buffer, address band, BandSide side, Py_ssize_t width) noexcept nogil:
    """Transpose a band of the table, so that column j becomes lane j of the buffer."""
    cdef Py_ssize_t height = LANE // width
    cdef Py_ssize_t at_once = VECTOR // width
    cdef vector vectors[LANE]
    for number in range(ceil_div(side.length, at_once)):
        left = min(number * at_once, side.length - at_once)
        prefetch_run(band + side.ahead + number * side.sweep, side.sweep)
        for k in range(height):
            vectors[k] = load(<void*>(band + k * side.step + left * width))
        zip_rounds(vectors, height, width, height)
        for lane in range(VECTOR // LANE):
            for k in range(height):
                store_lane(<void*>(buffer + (left + lane * height + k) * LANE), vectors[k], lane)


cdef inline void turn_lanes_into_rows(
    address band, BandSide side, address buffer, const int* columns, Py_ssize_t width
) noexcept nogil:
    """Fill a band of the target, so that lane `columns[j]` of the buffer becomes its column j."""
    cdef Py_ssize_t height = LANE // width
    cdef Py_ssize_t at_once = VECTOR // width
    cdef vector vectors[LANE]
    for number in range(ceil_div(side.length, at_once)):
        left = min(number * at_once, side.length - at_once)
        prefetch_run(band + side.ahead + number * side.sweep, side.sweep)
        for k in range(height):
            vectors[k] = load_lanes(
                <void*>(buffer + <Py_ssize_t>columns[left + k] * LANE),
                <void*>(buffer + <Py_ssize_t>columns[left + at_once - height + k] * LANE),
            )
        zip_rounds(vectors, height, width, height)
        for k in range(height):
            store(<void*>(band + k * side.step + left * width), vectors[k])
