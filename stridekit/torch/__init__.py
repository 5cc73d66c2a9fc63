"""stridekit's ops by PyTorch's rules, with tensors as results."""

import stridekit
from stridekit.backends.backend import OPS
from stridekit.torch.wrappers import with_tensors as _with_tensors

__all__ = sorted(OPS)

globals().update({name: _with_tensors(getattr(stridekit, name)) for name in __all__})
