"""What a scan tells the loader: which statements of which files to execute."""

import re
from typing import NotRequired, TypedDict

# First line, its column, last line, its column. Columns count UTF-8 bytes, as in `ast`.
type Span = tuple[int, int, int, int]

# Decorators that register, document or check a definition, and leave its computation alone.
INERT_DECORATOR = re.compile(
    r"(?i)regist(?!er_to_config)|docstring|typecheck|beartype|jaxtyped|^export$|deprecat|"
    r"^overrides?$|^configurable$|^persistent_class$|^profile|^auto_fp16$|^force_fp32$"
)


class PlannedStatement(TypedDict):
    span: Span
    binds: list[str]
    # Stands in for the text at `span`: one name out of an import statement.
    code: NotRequired[str]
    # The tests of the `if` blocks around it, each with the truth that it must have.
    guards: NotRequired[list[tuple[Span, bool]]]
    # If it fails, try again from this line on, without its decorators.
    undecorated: NotRequired[int]
    # An import that its package makes only once the name is asked for.
    on_demand: NotRequired[bool]
    # Only a part (see scan/parts.py) or a decorator that registers needs it, so it computes nothing
    # of the definition's.
    is_aside: NotRequired[bool]
    # Why a statement is run that an import would not have run.
    note: NotRequired[str]


class ModulePlan(TypedDict):
    steps: list[PlannedStatement]
    # From a module as it is written in an import ("..ops") to its path in the repository.
    links: dict[str, str]
    # The lines of imports that are inside a `try`, and so expect to fail.
    guarded_imports: list[int]
    exports: NotRequired[list[str]]
    # Why the file doesn't parse: the message and its line.
    error: NotRequired[tuple[str, int]]


class Plan(TypedDict):
    path: str
    symbol: str
    # By path. A folder without __init__.py stands under that name all the same.
    modules: dict[str, ModulePlan]


def child_paths(package: str, name: str) -> list[str]:
    """Where the submodule `name` of the module at `package` may be."""
    if not package.endswith("__init__.py"):
        return []
    folder = package.removesuffix("__init__.py")
    return [f"{folder}{name}/__init__.py", f"{folder}{name}.py"]
