# Preconditions. A build with `-Dchecked=true` tests them, and ends the process with a message if one does not hold.
# In any other build the compiler removes them.

cdef extern from * nogil:
    """
    #include <stdio.h>
    #include <stdlib.h>
    #define require(condition, what) \
        (STRIDEKIT_CHECKED && !(condition) ? (fprintf(stderr, "stridekit requires that %s\\n", what), abort()) : (void)0)
    """
    const bint CHECKED "STRIDEKIT_CHECKED"  # Put work that only a check needs under `if CHECKED:`.
    void require(bint condition, const char* what)
