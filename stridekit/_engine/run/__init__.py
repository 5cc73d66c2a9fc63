"""Running plans: the loops around the kernels, which are built once."""
