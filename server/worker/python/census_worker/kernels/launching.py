"""Takes the place of Triton's launcher and driver."""

from functools import cache
from types import SimpleNamespace
from typing import Any

import torch
from triton.backends.compiler import GPUTarget
from triton.runtime import driver
from triton.runtime.jit import JITFunction

from census_worker.kernels import compiled, interpreter, tuning
from census_worker.kernels.adapting import CAPABILITY, MULTIPROCESSORS
from census_worker.kernels.floats import is_wide
from census_worker.kernels.log import NeedsGpu, log
from census_worker.kernels.memory import tensors_in

_PROPERTIES = {
    "multiprocessor_count": MULTIPROCESSORS,
    "max_shared_mem": 160 << 10,
    "max_num_regs": 1 << 16,
    "warpSize": 32,
}


@cache
def install() -> None:
    JITFunction.run = _launch
    tuning.install()
    # The real one would start a C compiler.
    driver.set_active(
        SimpleNamespace(
            get_current_target=lambda: GPUTarget("cuda", 10 * CAPABILITY[0] + CAPABILITY[1], 32),
            get_active_torch_device=lambda: torch.device("cpu"),
            get_current_device=lambda: 0,
            get_current_stream=lambda device=None: 0,
            get_device_capability=lambda device=None: CAPABILITY,
            utils=SimpleNamespace(get_device_properties=lambda device: _PROPERTIES),
        )
    )


def _launch(kernel: JITFunction, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> object:
    # Code asks this of a compiled kernel to choose its grid.
    usage = SimpleNamespace(n_regs=32, n_spills=0, metadata=SimpleNamespace(shared=1024))
    usage._init_handles = lambda: None
    if warmup:
        return usage
    for hook in kernel.pre_run_hooks:
        hook(*args, **kwargs)
    options = {name: kwargs.pop(name) for name in kwargs.keys() - set(kernel.arg_names)}
    bound = kernel.signature.bind(*args, **kwargs)
    bound.apply_defaults()
    arguments = dict(bound.arguments)
    x, y, z = (*map(int, grid(arguments) if callable(grid) else grid), 1, 1)[:3]
    log.names[kernel.__name__] = None
    log.launches += 1
    if torch.is_grad_enabled() and any(x.requires_grad for x in tensors_in(arguments.values())):
        log.events["lacks_backward"] = True

    has_gpu = torch.cuda.is_initialized()
    if has_gpu and not is_wide():
        compiled.run(kernel, (x, y, z), arguments, options)
        return usage
    if log.is_compared and not is_wide():
        compiled.check(kernel, arguments, options)
    try:
        interpreter.run(kernel, (x, y, z), arguments)
    except NeedsGpu as lack:
        if has_gpu:
            raise NotImplementedError(f"{lack}, so it can't run in float64") from lack
        raise
    return usage
