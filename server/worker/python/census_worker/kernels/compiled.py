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
from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import JITFunction, TensorWrapper, create_function_from_signature

from census_worker.kernels.memory import tensors_in, visiting

# By the least capability that needs it, the oldest PTX that will do. A driver refuses newer PTX than its own.
_PTX_VERSIONS = {0: 84, 100: 87, 103: 88, 120: 87, 121: 88}
# It has every type that older ones have.
_CHECKED_CAPABILITY = 90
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
        if assembly.shared_bytes >= (most := properties.shared_memory_per_block_optin):
            raise OutOfResources(assembly.shared_bytes, most, "shared memory")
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


def check(kernel: JITFunction, arguments: dict[str, Any], options: dict[str, Any]) -> None:
    """Raises unless the compiler's front end takes it. Plain Python allows much that it doesn't."""
    compilation = _Compilation(kernel, arguments, options, _CHECKED_CAPABILITY)
    if compilation.key not in (checked := vars(kernel).setdefault("_checked", set())):
        compilation.front_end()
        checked.add(compilation.key)


def assemble(
    kernel: JITFunction, arguments: dict[str, Any], options: dict[str, Any], capability: int
) -> Assembly:
    """Needs no GPU."""
    compilation = _Compilation(kernel, arguments, options, capability)
    known: dict[str, Assembly] = vars(kernel).setdefault("_assemblies", {})
    if compilation.key not in known:
        known[compilation.key] = compilation.assembly()
    return known[compilation.key]


class _Compilation:
    def __init__(
        self, kernel: JITFunction, arguments: dict[str, Any], given: dict[str, Any], capability: int
    ) -> None:
        self._target = GPUTarget("cuda", capability, 32)
        self._backend = CUDABackend(self._target)
        bind = create_function_from_signature(kernel.signature, kernel.params, self._backend)
        bound, specialization, _ = bind(**arguments)
        self.key = repr((specialization, sorted(given.items()), capability))
        version = _PTX_VERSIONS[max(least for least in _PTX_VERSIONS if least <= capability)]
        # As for torch, TF32 is off unless the kernel asks for it by name.
        options = {"ptx_version": version, "default_dot_input_precision": "ieee", **given}
        self._options, self._signature, constants, hints = kernel._pack_args(
            self._backend, options, bound, specialization, options
        )
        self._source = ASTSource(kernel, self._signature, constants, hints)
        self._context = ir.context()

    def front_end(self) -> Any:
        backend, options, context = self._backend, self._options, self._context
        ir.load_dialects(context)
        backend.load_dialects(context)
        helpers, modules = backend.get_codegen_implementation(options), backend.get_module_map()
        try:
            return self._source.make_ir(self._target, options, helpers, modules, context)
        except CompileTimeAssertionFailure:
            raise
        except CompilationError as error:
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            reason = getattr(cause, "error_message", None) or cause
            raise RuntimeError(f"Triton can't compile `{self._source.name}`: {reason}") from None

    def assembly(self) -> Assembly:
        stages: dict[str, Any] = {}
        self._backend.add_stages(stages, self._options, self._source.language)
        del stages["cubin"]
        module, facts = self.front_end(), {"target": self._target, **vars(self._options)}
        for stage in stages.values():
            module = stage(module, facts)
        if facts["global_scratch_size"] > 0 or facts["num_ctas"] > 1:
            raise NotImplementedError(
                "Census can't launch a kernel with scratch memory or clusters"
            )
        codes = list(map(_code_for, self._signature.values()))
        return Assembly(module, facts["name"], facts["num_warps"], facts["shared"], codes)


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
