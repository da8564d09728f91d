"""One value to choose, and all that is known about it."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field

import torch

from census_worker.arguments import Value
from census_worker.fit.roles import ArrayRole, Role
from census_worker.fit.usage import Path, Sign, Usage

REQUIRED = inspect.Parameter.empty
_ALSO_OF_SETTINGS = {
    *("type", "float", "double", "half", "bfloat16", "to", "cuda", "cpu"),
    *("train", "eval", "compile"),
}
ONLY_OF_ARRAYS = {
    *("shape", "size", "clone", "detach", "unsqueeze", "view", "reshape", "transpose", "matmul"),
}
_OF_MODULES = set(dir(torch.nn.Module))


@dataclass
class Slot:
    path: Path
    usage: Usage
    default: object = REQUIRED
    annotation: str = ""
    # What the repository itself passes: the names of those values, and the literals among them.
    site_names: list[str] = field(default_factory=list)
    literals: list[str] = field(default_factory=list)
    # For a config: the sections of a settings file that may be it.
    documents: list[str] = field(default_factory=list)
    declared: Value | None = None
    # The rule for one of the repository's modules, which has been fitted by itself.
    part: str = ""
    # What errors have suggested since.
    learned: list[Value | None] = field(default_factory=list)
    role: Role | None = None
    array_role: ArrayRole | None = None
    is_array: bool = False
    # For a config: by the expression that constructs it, its fields.
    fields: dict[str, dict[str, "Slot"]] = field(default_factory=dict)

    @property
    def is_only_cast(self) -> bool:
        """To integers. Code that computes with it as well may need its fraction."""
        return self.has(Sign.INTEGRAL) and not self.has(Sign.TERM, Sign.OPERAND)

    @property
    def name(self) -> str:
        return self.path[-1]

    @property
    def names(self) -> list[str]:
        return [self.name, *self.site_names, *self.usage.aliases]

    @property
    def is_read_as_a_module(self) -> bool:
        read = self.usage.fields.keys() - _ALSO_OF_SETTINGS
        return bool(read) and all(hasattr(torch.nn.Module, name) for name in self.usage.fields)

    @property
    def is_read_as_an_array(self) -> bool:
        read, called = self.usage.fields.keys(), self.usage.methods
        if self.role == Role.CONFIG or not all(hasattr(torch.Tensor, name) for name in read):
            return False
        # A module is moved and cast too.
        is_computed_with = not called.isdisjoint(read - _ALSO_OF_SETTINGS - _OF_MODULES)
        return bool(read & ONLY_OF_ARRAYS or is_computed_with or self.has(Sign.MATRIX))

    def has(self, *signs: Sign) -> bool:
        return not self.usage.signs.isdisjoint(signs)

    def walk(self) -> Iterator["Slot"]:
        yield self
        for fields in self.fields.values():
            for slot in fields.values():
                yield from slot.walk()
