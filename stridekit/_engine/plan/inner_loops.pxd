# What a caller gives to a traversal: an inner loop, and what that loop needs of each operand. See `traversals.pxd`.

from stridekit._engine.plan.address cimport address


cdef enum:
    TRAVERSAL_BYTES = 128 << 10  # The buffers of all the operands have this many bytes together.
    # Rows are cut at multiples of this many elements where they can be. An inner loop then treats the same elements by
    # vectors, and the same ones singly, as it would in one call on the whole row.
    ROW_GRAIN = 64

# This is the signature of NumPy's strided loops. `at` and `steps` have an entry for each argument. A failure gives -1.
ctypedef int (*InnerLoop)(
    void* context, const address* at, const Py_ssize_t* count, const Py_ssize_t* steps, void* data
) noexcept nogil

cdef struct GivenLoop:
    InnerLoop function
    void* context  # This and `data` are passed to the function as they are.
    void* data
    double cycles  # The function takes about this many cycles for each element.
    bint takes_lanes  # This says whether each call needs one whole row, as a sort does.
    bint repeats_target  # This says whether the last operand is also the first argument, as in a reduction.

cdef enum Placement:  # This says where the inner loop is to find an operand.
    IN_ARRAY  # The operand is buffered only if it must be converted.
    WHERE_QUICKEST  # The operand is buffered if it lies awkwardly.
    SIDE_BY_SIDE  # The elements of each row must adjoin.
    IN_BUFFER  # The operand is always buffered.

cdef enum:  # These bits say what the inner loop does with an operand.
    READ = 1
    WRITTEN = 2
