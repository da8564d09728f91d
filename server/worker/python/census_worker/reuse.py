"""Brings a reused child back to the state that it began in."""

import contextlib
import gc
import itertools
import linecache
import os
import shutil
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn.modules import module as torch_module

# What the loader changes for one job, it registers here.
undo = contextlib.ExitStack()

_C: Any = torch._C
# A getter and its setter.
type _Setting = tuple[Callable[[], Any], Callable[[Any], object]]
# One that is not set follows those before it.
_FLOAT32_PRECISIONS: list[_Setting] = [
    (partial(_C._get_fp32_precision_getter, *key), partial(_C._set_fp32_precision_setter, *key))
    for key in [
        ("generic", "all"),
        *itertools.product(("cuda", "mkldnn"), ("all", "matmul", "conv", "rnn")),
    ]
]
_SETTINGS: list[_Setting] = [
    (torch.get_default_dtype, torch.set_default_dtype),
    (torch.is_grad_enabled, _C._set_grad_enabled),
    (torch.get_num_threads, torch.set_num_threads),
    (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
    # The older switch can be read only while these agree with it, and to set it changes them.
    *_FLOAT32_PRECISIONS,
    (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    *_FLOAT32_PRECISIONS,
    (_C._get_deterministic_algorithms, _C._set_deterministic_algorithms),
    (_C._get_mkldnn_enabled, _C._set_mkldnn_enabled),
    (_C._get_cudnn_enabled, _C._set_cudnn_enabled),
    (_C._get_flash_sdp_enabled, _C._set_sdp_use_flash),
    (_C._get_math_sdp_enabled, _C._set_sdp_use_math),
    (_C._get_mem_efficient_sdp_enabled, _C._set_sdp_use_mem_efficient),
    (_C._get_cudnn_sdp_enabled, _C._set_sdp_use_cudnn),
    (torch.backends.mha.get_fastpath_enabled, torch.backends.mha.set_fastpath_enabled),
    (np.geterr, lambda actions: np.seterr(**actions)),
    (sys.getrecursionlimit, sys.setrecursionlimit),
    (gc.isenabled, lambda enabled: gc.enable() if enabled else gc.disable()),
    (lambda: sys.path.copy(), partial(sys.path.__setitem__, slice(None))),
]
_GLOBAL_HOOKS = [
    name for name in vars(torch_module) if name.startswith("_global_") and name.endswith("_hooks")
]
# What is not worth restoring. A change in any of these ends the child.
_SIGNS: list[Callable[[], object]] = [
    threading.active_count,
    lambda: dict(os.environ._data),  # type: ignore[attr-defined]
    lambda: (sys.gettrace(), sys.getprofile(), signal.getitimer(signal.ITIMER_REAL)),
    lambda: (_C._len_torch_function_stack(), _C._len_torch_dispatch_stack()),
    lambda: (torch.is_inference_mode_enabled(), _C._is_any_autocast_enabled()),
    _C._get_cudnn_allow_tf32,
    lambda: [len(getattr(torch_module, name)) for name in _GLOBAL_HOOKS],
]

_settings: list[Any] = []
_signs: list[object] = []
_scratch = ""
_modes: list[object] = []
_watched: set[str] = set()
_watch: Callable[[object, bool], None] | None = None


def patch(namespace: dict[str, Any], name: str, value: object) -> None:
    """Sets a name until the job is over."""
    if name in namespace:
        undo.callback(namespace.__setitem__, name, namespace[name])
    else:
        undo.callback(namespace.pop, name, None)
    namespace[name] = value


def patch_class(cls: type, name: str, value: object) -> None:
    """As `patch`, for a class, whose namespace can't be written to."""
    if name in vars(cls):
        undo.callback(setattr, cls, name, vars(cls)[name])
    else:
        undo.callback(delattr, cls, name)
    setattr(cls, name, value)


def enter_mode(mode: torch.overrides.TorchFunctionMode) -> None:
    """Until the job is over. It may begin while another mode is on, which ends first."""
    # That of `set_default_device` must stay at the bottom.
    has_default = getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None) is not None
    count = _C._len_torch_function_stack() - len(_modes) - has_default
    others = [_C._pop_torch_function_stack() for _ in range(count)]
    undo.enter_context(mode)
    for other in reversed(others):
        _C._push_on_torch_function_stack(other)
    _modes.append(mode)
    undo.callback(_modes.pop)


def watch_libraries(watch: Callable[[object, bool], None] | None = None) -> None:
    """Has the modules that are new since the last call watched for patches. See patch_watch.h."""
    global _watch
    _watch = watch or _watch
    if _watch is None:
        return
    for name in sys.modules.keys() - _watched:
        if name.startswith("submitted_"):
            continue
        _watched.add(name)
        namespace = getattr(sys.modules[name], "__dict__", None)
        if type(namespace) is not dict:
            continue
        _watch(namespace, not name.startswith("census_worker"))
        for value in list(namespace.values()):
            # Asking a lazy proxy for its class would load it.
            if issubclass(type(value), type | dict):
                _watch(value, issubclass(type(value), type))


def remember() -> None:
    _settings[:] = [get() for get, _ in _SETTINGS]
    _signs[:] = [sign() for sign in _SIGNS]


def move_into(scratch: str) -> None:
    """Begins a reused child's life, in its own folder."""
    global _scratch
    _scratch = scratch
    os.environ.update(HOME=scratch, TMPDIR=scratch)
    tempfile.tempdir = None
    remember()


def restore() -> bool:
    """Returns whether it could."""
    undo.close()
    for (get, put), value in zip(_SETTINGS, _settings, strict=True):
        if get() != value:
            put(value)
    torch.set_flush_denormal(False)
    warnings.resetwarnings()
    warnings.simplefilter("ignore")
    linecache.clearcache()
    if _scratch:
        os.chdir(_scratch)
        for entry in os.scandir(_scratch):
            (shutil.rmtree if entry.is_dir(follow_symlinks=False) else os.unlink)(entry)
    return [sign() for sign in _SIGNS] == _signs
