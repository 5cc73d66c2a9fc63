"""The ops: each checks its arguments, describes views, and leaves the memory to a backend's primitives."""
