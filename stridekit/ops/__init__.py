"""The public ops, with one file for each family.

An op checks its arguments and describes its work as views. A backend's primitives then touch the memory. The helpers
that the ops share are in `_support/`.

A `.py` file that has a `.pxd` beside it is compiled by Cython, with the C types that the `.pxd` declares.

In these files, `like` is a view that only describes an array, such as the shape of a result. Its memory is not read.
"""
