# The kernels' preconditions. A build with `-Dchecked=true` tests each `require`, and ends the process with a message if
# its condition is false. In any other build the compiler removes the test.
#
# Some kernels load or store whole vectors that pass the end of their tile. The planner records that distance in the
# stage, and the runner makes the excess harmless. The kernel recomputes the distance from its own accesses, and passes
# it to `require_overread` or `require_spill`, so a planner that declares too little is caught.

from stridekit._engine.plan.loops cimport SOURCE
from stridekit._engine.plan.machine cimport LINE
from stridekit._engine.plan.plans cimport BUFFER, Stage


cdef extern from * nogil:
    """
    #include <stdio.h>
    #include <stdlib.h>
    #define require(condition, what) \
        (STRIDEKIT_CHECKED && !(condition) \
            ? (fprintf(stderr, "stridekit requires that %s\\n", what), abort()) : (void)0)
    """
    const bint CHECKED "STRIDEKIT_CHECKED"  # Put work that only a check needs under `if CHECKED:`.
    void require(bint condition, const char* what)


cdef inline void require_overread(const Stage* stage, Py_ssize_t excess) noexcept nogil:
    """Require that the stage allows a kernel to read `excess` bytes past the end of its source."""
    if stage.places[SOURCE] >= BUFFER:
        require(excess <= LINE, "a kernel reads at most a line past a buffer")
    else:
        require(excess <= stage.overread, "a kernel reads no further past its source than `overread` declares")


cdef inline void require_spill(const Stage* stage, Py_ssize_t excess) noexcept nogil:
    """Require that the stage allows a kernel to write `excess` bytes past the end of a run of its target."""
    require(
        excess <= stage.spill or excess <= stage.room,
        "a kernel writes no further past its target than `spill` or `room` declares",
    )
