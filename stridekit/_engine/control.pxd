from stridekit._engine.run.scratch cimport Engine


cdef Engine engine  # The one engine of the process.
