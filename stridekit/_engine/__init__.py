"""The CPU engine: loop planning, tile kernels, conversions, threads and result memory."""
