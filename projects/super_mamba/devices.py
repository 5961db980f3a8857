"""Choosing the device that a model runs on."""

import torch
from mmengine.device import get_device

from .errors import InputError


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """Check a name such as "cpu", "cuda:1" or "mps". A number is a CUDA device. The default is any GPU."""
    text = str(get_device() if name is None else name).strip().lower()
    try:
        device = torch.device(f"cuda:{text}" if text.isdecimal() else text)
    except RuntimeError as error:
        raise InputError(f"{name!r} is not a device. Give one such as cpu, cuda, cuda:1 or mps.") from error
    if device.type == "cpu":
        return torch.device("cpu")
    backend = getattr(torch, device.type, None)
    count = backend.device_count() if backend and hasattr(backend, "device_count") and backend.is_available() else 0
    if (device.index or 0) >= count:
        raise InputError(f"The device {name} is not here: PyTorch finds {count or 'none'} of the kind {device.type}.")
    return device
