"""The CPU's engine. `stridekit/_kernels.pyx` calls it, and shows how the parts fit together."""
