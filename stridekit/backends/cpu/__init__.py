"""The `cpu` backend. `primitives.py` sends each dtype to the kernels or to NumPy."""
