"""The `cpu` backend: dtype dispatch onto the compiled kernels."""

import numpy as np

from stridekit.backends import reference
from stridekit.backends.backend import Backend

backend = Backend("cpu", np.ndarray)
backend.primitives.update(reference.backend.primitives)
