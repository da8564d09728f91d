"""Makes archives from source, as a user would."""

import importlib.util
import io
import sys

import torch


def build(path, *arguments):
    spec = importlib.util.spec_from_file_location(f"m{abs(hash(path))}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    torch.manual_seed(0)
    return module.Layer(*arguments).eval()


def saved(save, value):
    buffer = io.BytesIO()
    save(value, buffer)
    return buffer.getvalue()


def scripted(module):
    return saved(torch.jit.save, torch.jit.script(module))


def traced(module, *shape):
    return saved(torch.jit.save, torch.jit.trace(module, torch.ones(shape), check_trace=False))


def exported(module, *shape, dynamic=False):
    axes = [dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)] if dynamic else None
    return saved(
        torch.export.save, torch.export.export(module, (torch.ones(shape),), dynamic_shapes=axes)
    )
