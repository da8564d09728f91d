"""Dropout rates by their role, so that one probe sets them in two classes that name them apart."""

import ast
import contextlib
import re
from collections.abc import Iterator

from census_worker.arguments import Arguments, Python
from census_worker.comparison.configs import read_config
from census_worker.comparison.probes import Probe, fitted
from census_worker.fit.roles import Role, role_of

# In a probe's `init`, this name stands for each of them.
EVERY_RATE = "every rate"
# These drop something other than elements.
_OTHER_KIND = re.compile("path|dpr|layer|block|connect|token|patch")
_OF_ITEMS = re.compile("path|dpr|connect|depth|(^|_)sd_")


def may_be_one(name: str, value: object) -> bool:
    """Whether something with a rate's role does nothing at 0, as a dropout rate."""
    is_fraction = type(value) in (int, float) and 0 <= value < 1  # type: ignore[operator]
    return is_fraction and not re.search("keep|surviv|dim|idx|index|size", name)


def drops_items(name: str) -> bool:
    return bool(_OF_ITEMS.search(name))


def names_in(arguments: Arguments) -> Iterator[str]:
    """Of complete arguments. A config's field is named as "config.dropout"."""
    for name, item in arguments.init.items():
        if isinstance(item.value, Python):
            fields = read_config(item.value.text)[1]
            yield from (f"{name}.{f}" for f, text in fields.items() if _is_dropout(f, text))
            if _is_dropout(name, item.value.text):
                yield name


def features(arguments: Arguments) -> tuple[str, ...]:
    """With more rates on one side, some would be an option that the other lacks."""
    count = len(list(names_in(arguments)))
    return (f"rates.{count}",) if count else ()


def by_role(base: Arguments) -> Iterator[Probe]:
    if needs := features(base):
        yield Probe("every rate above 0", init={EVERY_RATE: fitted("0.3")}, needs=needs)


def _is_dropout(name: str, text: str) -> bool:
    if role_of(name) == Role.RATE and not _OTHER_KIND.search(name):
        with contextlib.suppress(ValueError, TypeError, SyntaxError):
            return may_be_one(name, ast.literal_eval(text))
    return False
