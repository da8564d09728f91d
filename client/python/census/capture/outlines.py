"""Expressions that hold no tensor's values, for census.toml.

An argument is written down when it is passed, before the code can change it. Which file will read
it is known only later, so a definition is first a mark, which `resolve` turns into a name.
"""

import argparse
import ast
import dataclasses
import keyword
import re
import sys
from collections.abc import Callable, Mapping
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from .definitions import is_own_module, node_of, surroundings
from .expressions import Expressions, NoExpressionError, dtype_of, home_of, import_name

_MARK = re.compile("\0([^\0]+)\0([^\0]+)\0")
_MAY_BE_PRIVATE = re.compile(r"(?i)key|token|secret|pass|pwd|credential|auth|ur[il]|path|dir|root")
# What transformers keeps in a config for its own books.
_BOOKKEEPING = {"transformers_version", "model_type", "id2label", "label2id", "architectures"}


class Outlines(Expressions):
    def __init__(
        self,
        construction_of: Callable[[torch.nn.Module], str],
        is_read: Callable[[str], bool],
    ) -> None:
        """`is_read` says whether any of the user's modules may read a setting of that name."""
        self._construction_of, self._is_read = construction_of, is_read
        self._tensors = 0
        # Those that are being written down, one of which may name itself.
        self._lambdas: set[object] = set()

    def definition(self, value: Any) -> str:
        if home := home_of(value):
            return f"\0{home.__name__}\0{value.__name__}\0"
        if value.__name__ == "<lambda>" and value not in self._lambdas:
            self._lambdas.add(value)
            node = node_of(value)
            outer = surroundings(value, node)
            given = ", ".join(f"{name}={self.of(item)}" for name, item in outer.items())
            self._lambdas.remove(value)
            text = ast.unparse(node)
            return f"(lambda {', '.join(outer)}: {text})({given})" if outer else text
        raise NoExpressionError(f"{value.__qualname__}, which no file defines at its top level")

    def tensor(self, value: torch.Tensor) -> str:
        """With a generator of its own, it is the same whatever else the code draws."""
        if value.is_nested or value.layout != torch.strided:
            raise NoExpressionError("a tensor that is not dense")
        self._tensors += 1
        generator = f"torch.Generator().manual_seed({self._tensors})"
        drawn = f"torch.rand({tuple(map(int, value.shape))}, generator={generator})"
        if not (value.is_floating_point() or value.is_complex()):
            drawn += ".gt(0.3)"
        text = drawn if dtype_of(value) == "float32" else f"{drawn}.to({value.dtype})"
        return f"torch.nn.Parameter({text})" if isinstance(value, torch.nn.Parameter) else text

    def module(self, value: torch.nn.Module) -> str:
        # These are often filled after they are made.
        kind, children = type(value), value._modules
        if kind is torch.nn.Sequential:
            return self.call(kind, children.values(), {})
        if kind is torch.nn.ModuleList:
            return self.call(kind, [list(children.values())], {})
        if kind is torch.nn.ModuleDict:
            return self.call(kind, [dict(children)], {})
        return self._construction_of(value)

    def _container(self, value: Any) -> str:
        if type(value) is dict:
            # It may be a whole settings file.
            private = (name for name in value if _MAY_BE_PRIVATE.search(str(name)))
            unwanted = {name for name in private if not self._is_wanted(name, value[name])}
            value = {name: item for name, item in value.items() if name not in unwanted}
        return super()._container(value)

    def other(self, value: Any) -> str:
        kind = type(value)
        if isinstance(value, ModuleType) and not is_own_module(value):
            top, dot, below = value.__name__.partition(".")
            return value.__name__ if top == "torch" else f"__import__({top!r}){dot}{below}"
        if kind.__module__ == "numpy" and hasattr(value, "__array_interface__"):
            return f"{self.tensor(torch.as_tensor(value.copy()))}.numpy()"
        if kind.__module__.startswith("omegaconf"):
            plain = sys.modules["omegaconf"].OmegaConf.to_container(value, resolve=True)
            return self._settings(plain) if isinstance(plain, dict) else self.of(plain)
        if hasattr(kind, "from_pretrained") and hasattr(kind, "to_dict"):
            fields = {n: v for n, v in value.to_dict().items() if n not in _BOOKKEEPING}
            # The dictionary leaves these out, or has them in another form.
            fields["num_labels"] = getattr(value, "num_labels", None)
            fields["attn_implementation"] = getattr(value, "_attn_implementation", None)
            return self.call(kind, (), {n: v for n, v in fields.items() if _is_public(n)})
        if dataclasses.is_dataclass(value) and home_of(kind):
            fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
            required = {f.name for f in dataclasses.fields(value) if _is_required(f)}
            wanted = {n: v for n, v in fields.items() if n in required or self._is_wanted(n, v)}
            return self.call(kind, (), wanted)
        if isinstance(value, Mapping):
            return self._settings(value)
        is_plain = isinstance(value, argparse.Namespace | SimpleNamespace)
        if is_plain or re.search(r"(?i)config|args|settings|params|opt(ion)?s?$", kind.__name__):
            fields = {name: getattr(value, name) for name in dir(value) if _is_public(name)}
            return self._settings({n: v for n, v in fields.items() if not hasattr(v, "__self__")})
        raise NoExpressionError(f"a {kind.__name__}")

    def _is_wanted(self, name: str, value: object) -> bool:
        """A script's settings also have its paths and its keys, which belong in no repository."""
        items = value if isinstance(value, tuple | list) else [value]
        return all(isinstance(item, int | float | None) for item in items) or self._is_read(name)

    def _settings(self, fields: Mapping[Any, object]) -> str:
        words = []
        for name, value in fields.items():
            if not (isinstance(name, str) and _is_public(name)):
                continue
            if isinstance(value, dict) and all(map(_is_public, map(str, value))):
                words.append(f"{name}={self._settings(value)}")
            elif self._is_wanted(name, value):
                words.append(f"{name}={self.of(value)}")
        return f"Config({', '.join(words)})"


def _is_public(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name) and not name.startswith("_")


def _is_required(field: "dataclasses.Field[Any]") -> bool:
    return field.default is field.default_factory is dataclasses.MISSING


def resolve(text: str, namespace: Mapping[str, object]) -> str:
    """Names each marked definition as a file with these globals can."""

    def named(mark: re.Match[str]) -> str:
        home, name = sys.modules.get(mark[1], ModuleType(mark[1])), mark[2]
        # In census.toml, `Config` is always the stand-in for settings.
        is_visible = namespace.get(name, mark) is vars(home).get(name) and name != "Config"
        if is_visible or (mark[1] == "builtins" and name not in namespace):
            return name
        module = import_name(home)
        below = f", fromlist=({name!r},)" if "." in module else ""
        return f"__import__({module!r}{below}).{name}"

    return _MARK.sub(named, text)
