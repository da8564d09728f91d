"""Finds GPUs, and starts CUDA in a child."""

import os

import torch

from census_worker.host import Json


def survey() -> Json:
    """The GPU's part of Hello. It doesn't start CUDA, which would not survive a fork."""
    if torch.version.cuda is None:
        return {"no_gpu_reason": f"this torch ({torch.__version__}) was built without CUDA"}
    # The public count falls back on starting CUDA if the driver's management library fails.
    count = torch.cuda._device_count_nvml()
    if os.environ.get("CUDA_VISIBLE_DEVICES", "").startswith("MIG-"):
        # Torch doesn't count these, and a process can use only one.
        count = 1
    if count <= 0:
        return {"no_gpu_reason": "no NVIDIA driver reports a GPU"}
    return {"gpu_count": count}


def start(index: int, memory_share: float) -> str:
    """Returns the GPU's name."""
    # Torch would ask the management library, which sees no GPU from inside the sandbox.
    torch.cuda._cached_device_count = torch._C._cuda_getDeviceCount()
    torch.cuda.set_device(index)
    torch.cuda.set_per_process_memory_fraction(memory_share, index)
    # The libraries start here, before the system calls are filtered and a job's time counts.
    x = torch.ones(1, 1, 4, 4, device="cuda")
    torch.nn.functional.conv2d(x @ x, x).cpu()
    return torch.cuda.get_device_name(index)


def take_peak_memory() -> int:
    peak = torch.cuda.max_memory_reserved()
    torch.cuda.reset_peak_memory_stats()
    return peak
