"""Where torch runs."""

import re

import torch

from rnnlab.errors import InputError

# Launching a kernel takes some 10 µs, in which a CPU core does about this many multiply-adds.
GPU_WORTHWHILE = 1_000_000


def resolve_device(name: str, *, work: float = 0) -> torch.device:
    """The device that `name` asks for.

    `auto` takes a GPU if there is one and `work`, the multiply-adds in one step of the
    caller's inner loop, outweighs the cost of launching a kernel.
    """
    if name == "auto":
        name = "cuda" if work >= GPU_WORTHWHILE and torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name):
        raise InputError(f"device={name} is not cpu, cuda, cuda:N or auto")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (found := torch.cuda.device_count()):
        raise InputError(
            f"device={name} is missing: PyTorch {torch.__version__} sees {found} CUDA devices;"
            " use device=cpu or device=auto"
        )
    return device
