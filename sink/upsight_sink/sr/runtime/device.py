"""Where the networks run: on this project's kernels, or on one of PyTorch's devices."""

from functools import cache

from upsight_common.errors import InputError

CPU = "cpu"
"""The Numba kernels. Every other name is PyTorch's: "cuda", "cuda:1", or "cpu:0" for its CPU tensors."""


@cache
def check_device(name: str) -> str:
    """Return `name` if a tensor can go there and come back."""
    if name == CPU:
        return name
    try:
        import torch
    except ImportError:
        raise InputError(f"the device {name!r} needs PyTorch: pip install 'upsight[gpu]'") from None
    try:
        torch.ones(1, device=torch.device(str(name))).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"the device {name!r} cannot be used: {reason}") from None
    return name
