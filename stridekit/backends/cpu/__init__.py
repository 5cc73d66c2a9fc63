"""The `cpu` backend. `dispatch.py` sends each dtype to the kernels or to NumPy."""
