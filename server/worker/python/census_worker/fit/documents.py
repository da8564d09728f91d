"""What a settings file has to say about a constructor's arguments."""

import keyword
import math
from collections.abc import Collection, Iterator
from typing import Any

type Document = dict[str, Any]


def literal_for(path: tuple[str, ...], document: Document) -> str | None:
    """The value under the path's last name, from the section that the name before it has if any."""
    found = [(name, part[path[-1]]) for name, part in _sections(document) if path[-1] in part]
    values = [value for name, value in sorted(found, key=lambda item: item[0] != path[-2])]
    return next((_text(value) for value in values if not isinstance(value, dict)), None)


def configs_with(fields: Collection[str], document: Document) -> list[str]:
    """The whole document, or its sections, as far as they have these fields."""
    suitable = (part for _, part in _sections(document) if part and part.keys() >= set(fields))
    return list(map(_text, suitable))[:2]


def _sections(document: Document, name: str = "") -> Iterator[tuple[str, Document]]:
    yield name, document
    for key, value in document.items():
        yield from _sections(value, key) if isinstance(value, dict) else ()


def _text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    if not isinstance(value, dict):
        is_plain = not isinstance(value, float) or math.isfinite(value)
        return repr(value) if is_plain else f"float('{value}')"
    if all(key.isidentifier() and not keyword.iskeyword(key) for key in value):
        return f"Config({', '.join(f'{key}={_text(item)}' for key, item in value.items())})"
    return f"Config({{{', '.join(f'{key!r}: {_text(item)}' for key, item in value.items())}}})"
