"""The ops that OpenCV has a function for."""

import cv2
import numpy as np

DTYPES = ("uint8", "int8", "uint16", "int16", "int32", "float32", "float64")


class OpenCV:
    def prepare(self, job, out=None):
        x = job.args[0][0] if job.op == "stack" else job.args[0]
        if not (hasattr(self, job.op) and x.dtype in DTYPES and x.flags.c_contiguous):
            raise NotImplementedError
        return job.bind(self, out)

    def to_numpy(self, array):
        return array

    def permute_copy(self, x, dims, out=None):
        if dims == (1, 0) or (dims == (1, 0, 2) and x.shape[2] <= 4):
            return cv2.transpose(x, out)
        if dims == (2, 0, 1) and x.shape[2] <= 4:
            out = np.empty((x.shape[2], *x.shape[:2]), x.dtype) if out is None else out
            cv2.split(x, list(out))
            return out
        if dims == (1, 2, 0) and len(x) <= 4:
            return cv2.merge(list(x), out)
        raise NotImplementedError

    def transpose_copy(self, x, dim0, dim1, out=None):
        return self.permute_copy(x, (1, 0) if x.ndim == 2 else (), out)

    def slice_copy(self, x, dim, start, end, step, out=None):
        if (x.ndim, start, end, step) != (3, None, None, -1):
            raise NotImplementedError
        return cv2.cvtColor(x, cv2.COLOR_BGR2RGB, out) if dim == 2 else cv2.flip(x, dim, out)

    def stack(self, arrays, dim, out=None):
        if (arrays[0].ndim, dim) != (2, 2):
            raise NotImplementedError
        return cv2.merge(arrays, out)

    def unbind_copy(self, x, dim, out=None):
        if (x.ndim, dim) != (3, 2):
            raise NotImplementedError
        return cv2.split(x, out)
