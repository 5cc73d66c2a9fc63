# The type of an address. It is an integer and not a pointer, so that a planner can lay out an array that does not
# exist as if it began at address 0.
ctypedef Py_ssize_t address
