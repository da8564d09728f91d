"""Stands in for what could not be imported or computed, and fails as soon as it is really used."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NoReturn

from census_worker.packages.finder import explain_link_error
from census_worker.plan import INERT_DECORATOR


class Unavailable:
    """May be stored, passed on and asked for attributes. It never yields a value."""

    # What was touched last. Native code that is handed one only says that the type is wrong.
    last_error: ClassVar[BaseException | None] = None
    _on_dropped_decorator: ClassVar[Callable[[str], None] | None] = None

    def __init__(self, name: str, error: BaseException) -> None:
        error = explain_link_error(error)
        self.__dict__.update(_name=name, _error=error, _traceback=error.__traceback__)

    @classmethod
    @contextlib.contextmanager
    def dropping_decorators(cls, report: Callable[[str], None]) -> Iterator[None]:
        """While definitions are being executed, inert decorators leave them as they are."""
        outer, cls._on_dropped_decorator = cls._on_dropped_decorator, report
        try:
            yield
        finally:
            cls._on_dropped_decorator = outer

    def __getattr__(self, attribute: str) -> "Unavailable":
        Unavailable.last_error = self.__dict__["_error"]
        if attribute.startswith("__") and attribute != "__version__":
            raise AttributeError(attribute)
        return Unavailable(f"{self.__dict__['_name']}.{attribute}", self.__dict__["_error"])

    def __call__(self, *args: object, **kwargs: object) -> object:
        name, report = self.__dict__["_name"], Unavailable._on_dropped_decorator
        if report is None or not INERT_DECORATOR.search(name.rpartition(".")[2]):
            fail(self)
        report(name)
        if len(args) == 1 and callable(args[0]) and not isinstance(args[0], Unavailable):
            return args[0]
        return lambda definition: definition

    def __instancecheck__(self, instance: object) -> bool:
        # Without the package, there are no instances of its classes.
        return False

    def __deepcopy__(self, memo: object) -> "Unavailable":
        return self

    def __repr__(self) -> str:
        return str(self.__dict__["_name"])


def fail(unavailable: Unavailable, *_: Any) -> NoReturn:
    state = unavailable.__dict__
    # An import error belongs to the line that uses the package; others stay where they happened.
    error = state["_error"]
    raise error.with_traceback(None if isinstance(error, ImportError) else state["_traceback"])


_BINARY = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or"]
_OTHER = "bool int float index len iter contains getitem setitem neg lt le gt ge enter exit"
for _name in [*_BINARY, *(f"r{name}" for name in _BINARY), *_OTHER.split(), "mro_entries"]:
    setattr(Unavailable, f"__{_name}__", fail)
# A comparison with a missing constant has no honest answer either.
for _name in ("eq", "ne"):
    setattr(Unavailable, f"__{_name}__", fail)
