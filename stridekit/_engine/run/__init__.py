"""The runners, which are the loops around the kernels. Each runs a plan on a range of its units of work."""
