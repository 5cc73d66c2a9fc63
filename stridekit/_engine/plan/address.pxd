# An integer, so that a plan can lay out an array that does not exist from address 0.
ctypedef Py_ssize_t address
