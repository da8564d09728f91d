"""Names that libraries have dropped or moved, given back with their old meaning."""

import builtins
import collections.abc
import functools
import importlib
import inspect
import math
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import torch

from census_worker import reuse

type Report = Callable[[str], None]


def _lookup(dotted: str) -> object:
    module, _, name = dotted.rpartition(".")
    return getattr(importlib.import_module(module), name)


_ATTRIBUTES: dict[str, dict[str, object]] = {
    "numpy": {
        **{name: getattr(builtins, name) for name in ("float", "int", "complex", "object", "str")},
        "float_": np.float64,
        "product": np.prod,
        "cumproduct": np.cumprod,
        "alltrue": np.all,
        "round_": np.round,
        "math": math,
        **dict.fromkeys(("Inf", "Infinity", "infty", "PINF"), math.inf),
        "NINF": -math.inf,
        "NaN": math.nan,
    },
    "collections": {name: getattr(collections.abc, name) for name in collections.abc.__all__},
    "fractions": {"gcd": math.gcd},
}

_MODULES: dict[str, dict[str, object]] = {
    "torch._six": {
        "container_abcs": collections.abc,
        "string_classes": (str, bytes),
        "int_classes": int,
        "inf": math.inf,
        "nan": math.nan,
        "PY3": True,
    },
    "torchvision.models.utils": {"load_state_dict_from_url": torch.hub.load_state_dict_from_url},
}

# Old module paths, as patterns and their replacements.
_MOVED_MODULES = [
    (r"torch\._overrides", "torch.overrides"),
    (r"timm\.models\.layers\.(\w+)", r"timm.layers.\1"),
    (r"torchvision\.transforms\.functional_tensor", "torchvision.transforms._functional_tensor"),
    (r"(?:pytorch_)?transformers\.(modeling|configuration)_(\w+)", r"transformers.models.\2.\1_\2"),
]

# Where else to look for a name that a package's module no longer has.
_NEW_HOMES = {
    "timm": ["timm.layers", "timm.models", "timm.models._builder", "timm.models._manipulate"],
    "transformers": [
        "transformers.pytorch_utils",
        "transformers.utils",
        "transformers.activations",
        "transformers",
    ],
    "diffusers": ["diffusers.utils.torch_utils", "diffusers.models.embeddings"],
}

_RENAMED = {
    "torch.nn.modules.linear._LinearWithBias": "torch.nn.modules.linear.Linear",
    "torch.nn.functional._pair": "torch.nn.modules.utils._pair",
}


def restore_attributes(report: Report) -> None:
    for name, attributes in _ATTRIBUTES.items():
        _add_attributes(importlib.import_module(name), attributes, report)


def _add_attributes(module: ModuleType, attributes: dict[str, object], report: Report) -> None:
    original = module.__dict__.get("__getattr__")

    def look_up(name: str) -> object:
        # Libraries that probe for an old name must still learn that it is gone.
        if name in attributes and "__census_path__" in sys._getframe(1).f_globals:
            report(f"restored the removed `{module.__name__}.{name}`")
            return attributes[name]
        if original is None:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return original(name)

    reuse.patch(vars(module), "__getattr__", look_up)


def replace_module(name: str, report: Report) -> ModuleType | None:
    """The stand-in for a module that can't be imported, if there is one."""
    module = None
    if name in _MODULES:
        module = ModuleType(name)
        module.__dict__.update(_MODULES[name])
    for pattern, replacement in _MOVED_MODULES:
        if moved := re.fullmatch(pattern, name):
            module = _import_or_none(moved.expand(replacement))
    if module:
        report(f"restored the removed module `{name}`")
    return module


def find_moved(module: str, name: str, report: Report) -> Any:
    """The value of `from module import name` in an older release, or None."""
    value = _ATTRIBUTES.get(module, {}).get(name)
    if renamed := _RENAMED.get(f"{module}.{name}"):
        value = _lookup(renamed)
    if module.startswith("torchvision.models.") and name == "model_urls":
        value = _checkpoint_addresses()
    for home in _NEW_HOMES.get(module.partition(".")[0], []):
        value = value if value is not None else getattr(_import_or_none(home), name, None)
    if value is not None:
        report(f"restored the removed `{module}.{name}`")
    return value


def _checkpoint_addresses() -> dict[str, str]:
    """By the name of each of torchvision's classifiers, whose first weights are the oldest."""
    models = importlib.import_module("torchvision.models")
    names = models.list_models(models)
    weights = {name: list(models.get_model_weights(name)) for name in names}
    return {name: some[0].url for name, some in weights.items() if some}


def _import_or_none(name: str) -> ModuleType | None:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def let_yaml_choose_a_loader(report: Report) -> None:
    """`yaml.load` once needed no `Loader`."""
    yaml = importlib.import_module("yaml")
    original = inspect.unwrap(yaml.load)

    @functools.wraps(original)
    def load(stream: object, Loader: object = None) -> object:
        if Loader is None:
            report("restored the removed default loader of `yaml.load`")
        return original(stream, Loader or yaml.FullLoader)

    reuse.patch(vars(yaml), "load", load)


def let_convolutions_omit_their_padding_mode(report: Report) -> None:
    """Their base class once took one argument less."""
    base = torch.nn.modules.conv._ConvNd
    original = inspect.unwrap(base.__init__)
    needed = list(inspect.signature(original).parameters).index("padding_mode")

    @functools.wraps(original)
    def construct(*args: Any, **kwargs: Any) -> None:
        if len(args) <= needed and "padding_mode" not in kwargs:
            report("restored the removed default `padding_mode` of `_ConvNd`")
            kwargs["padding_mode"] = "zeros"
        original(*args, **kwargs)

    reuse.patch_class(base, "__init__", construct)


def without_dotted_layers(code: str, report: Report) -> str:
    """A layer's name could once have a dot. Each column stays where it is."""
    plain = re.sub(r"(add_module\(\s*['\"]\w+)\.(?=\w+['\"])", r"\1_", code)
    if plain != code:
        report("replaced the dots in the names of layers, which torch no longer allows")
    return plain
