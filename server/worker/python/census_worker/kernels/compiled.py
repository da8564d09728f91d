"""Compiles a kernel and runs it on the GPU, without starting a program.

Triton would start `ptxas`, and a C compiler for its launcher. Here its own passes end at PTX, which is
text. The driver assembles that in this process, and torch has a launcher for any kernel.
"""

import tempfile
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend
from triton.compiler import ASTSource
from triton.runtime.jit import JITFunction, TensorWrapper, create_function_from_signature

from census_worker.kernels.memory import tensors_in, visiting

# By the least capability that needs it, the oldest PTX that will do. A driver refuses newer PTX than its own.
_PTX_VERSIONS = {0: 84, 100: 87, 103: 88}
# How torch's launcher names the types of scalars.
_CODES = {"i8": "b", "i16": "h", "i32": "i", "i64": "l", "u8": "B", "u16": "H", "u32": "I"}
_CODES |= {"u1": "B", "i1": "B", "u64": "K", "fp32": "f", "fp64": "d"}


@dataclass(frozen=True)
class Assembly:
    ptx: str
    name: str
    warps: int
    shared_bytes: int
    # For each argument, its code for the launcher, or "" if it has been compiled in.
    codes: list[str]


def run(
    kernel: JITFunction,
    grid: tuple[int, int, int],
    arguments: dict[str, Any],
    options: dict[str, Any],
) -> None:
    launcher: Any = torch._C._StaticCudaLauncher
    device = torch._C._cuda_getDevice()
    properties = torch.cuda._get_device_properties(device)  # type: ignore[attr-defined]
    with visiting(tensors_in(arguments.values()), "cuda") as storages:
        moved = {name: _moved(value, storages) for name, value in arguments.items()}
        assembly = assemble(kernel, moved, options, 10 * properties.major + properties.minor)
        passed = [value for value, code in zip(moved.values(), assembly.codes, strict=True) if code]
        launcher._launch_kernel(
            _load(assembly.ptx, assembly.name, assembly.shared_bytes, device),
            *grid,
            assembly.warps,
            assembly.shared_bytes,
            # Triton adds two pointers to scratch memory.
            "".join(assembly.codes) + "OO",
            (*passed, None, None),
            torch._C._cuda_getCurrentRawStream(device),
        )


def assemble(
    kernel: JITFunction, arguments: dict[str, Any], options: dict[str, Any], capability: int
) -> Assembly:
    """Needs no GPU."""
    target = GPUTarget("cuda", capability, 32)
    backend = CUDABackend(target)
    bind = create_function_from_signature(kernel.signature, kernel.params, backend)
    bound, specialization, _ = bind(**arguments)
    known = vars(kernel).setdefault("_assemblies", {})
    if (key := repr((specialization, sorted(options.items()), capability))) not in known:
        version = max(ptx for least, ptx in _PTX_VERSIONS.items() if capability >= least)
        # As for torch, TF32 is off unless the kernel asks for it by name.
        options = {"ptx_version": version, "default_dot_input_precision": "ieee", **options}
        parsed, signature, constants, hints = kernel._pack_args(
            backend, options, bound, specialization, options
        )
        source = ASTSource(kernel, signature, constants, hints)
        ptx, metadata = _lowered(source, backend, target, parsed)
        codes = list(map(_code_for, signature.values()))
        known[key] = Assembly(
            ptx, metadata["name"], metadata["num_warps"], metadata["shared"], codes
        )
    return known[key]  # type: ignore[no-any-return]


def _lowered(
    source: ASTSource, backend: CUDABackend, target: GPUTarget, options: Any
) -> tuple[str, dict[str, Any]]:
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    helpers = backend.get_codegen_implementation(options)
    module = source.make_ir(target, options, helpers, backend.get_module_map(), context)
    stages: dict[str, Any] = {}
    backend.add_stages(stages, options, source.language)
    del stages["cubin"]
    metadata = {"target": target, **vars(options)}
    for stage in stages.values():
        module = stage(module, metadata)
    if metadata["global_scratch_size"] > 0 or metadata["num_ctas"] > 1:
        raise NotImplementedError("Census can't launch a kernel with scratch memory or clusters")
    return module, metadata


def _code_for(kind: object) -> str:
    if kind == "constexpr":
        return ""
    if isinstance(kind, str) and (kind.startswith("*") or kind in _CODES):
        return _CODES.get(kind, "O")
    raise NotImplementedError(f"Census can't launch a kernel with an argument of the type {kind}")


def _moved(value: Any, storages: dict[int, torch.Tensor]) -> Any:
    if isinstance(value, TensorWrapper):
        return TensorWrapper(_moved(value.base, storages), value.dtype)
    return storages[id(value)][value.storage_offset() :] if torch.is_tensor(value) else value


@cache
def _load(ptx: str, name: str, shared_bytes: int, device: int) -> int:
    launcher: Any = torch._C._StaticCudaLauncher
    with tempfile.NamedTemporaryFile("w", suffix=".ptx") as file:
        file.write(ptx + "\0")
        file.flush()
        return int(launcher._load_kernel(file.name, name, shared_bytes, device)[0])
