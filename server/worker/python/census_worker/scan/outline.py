"""What a file defines, and whether it can be read at all, without parsing it for that."""

import re

from census_worker import text
from census_worker.scan.definitions import defined_in_text, definition_of
from census_worker.scan.repository import Repository

_FUNCTION_OR_CLASS = re.compile(r"\b(?:class|def)[\s\\]++(\w++)(?!\(\s*+self\b)")


def why_unreadable(path: str, data: bytes) -> str:
    """Empty for a file whose text can be searched."""
    if text.is_notebook(path):
        try:
            text.notebook_cells(data)
        except (ValueError, RecursionError) as error:
            return f"this notebook is damaged ({error})" if data.strip() else ""
    elif data.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in data[:2]:
        return "this text is in UTF-16, which Python doesn't read. Save it as UTF-8"
    elif data.startswith(b"version https://git-lfs"):
        return "this is a Git LFS pointer, not the file. Run `git lfs pull`"
    return ""


def symbols_in(repository: Repository, path: str) -> list[str]:
    """Every class and function that a readable file defines, and perhaps more."""
    data = repository.data(path)
    if text.is_notebook(path) and not repository.is_parsed(path):
        source = "\n".join(text.notebook_cells(data)) if data.strip() else ""
    else:
        source = data.decode(errors="replace")
    names = set(_FUNCTION_OR_CLASS.findall(source))
    # Only the parser knows a name in another encoding, or one that Python normalises.
    if repository.is_parsed(path) or "\ufffd" in source or not "".join(names).isascii():
        module = repository.module(path)
        names = {name for name in module.binders if definition_of(module, name)}
        names.update(*(defined_in_text(cell) for _, cell in module.errors))
    return sorted(names)
