"""Turns a file's bytes into Python source, the same way for scanning and for loading."""

import ast
import io
import json
import re
from importlib.util import decode_source

_MAGIC = re.compile(r"^(\s*)(?:[%!?].*|[\w.]+\?\??|[\w, ]+=\s*[%!].*)$")
# Cell magics whose body is still Python.
_PYTHON_CELL = re.compile(r"%%(time|timeit|capture|prun|writefile|file)\b")


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def read_cells(path: str, data: bytes) -> list[str]:
    """The code cells of a notebook, or a file as one cell. Each ends its last line.

    Raises SyntaxError or ValueError for what Python or Jupyter would not open either.
    """
    if is_notebook(path):
        cells = [_without_magics(cell) for cell in notebook_cells(data)]
    else:
        # Where lines end in CR alone, it would search the whole file for a `coding` comment.
        cells = [decode_source(re.sub(rb"\r\n?", b"\n", data))]
    return [cell if cell.endswith("\n") else cell + "\n" for cell in cells]


def split_lines(text: str) -> list[str]:
    """Unlike str.splitlines, this counts lines as Python's parser does."""
    return io.StringIO(text).readlines()


def notebook_cells(data: bytes) -> list[str]:
    """Its code as it was typed. Raises ValueError if it is no notebook."""
    try:
        notebook = json.loads(data)
        sheets = notebook.get("worksheets", [notebook])
        return [
            "".join(cell.get("source", cell.get("input", "")))
            for sheet in sheets
            for cell in sheet["cells"]
            if cell["cell_type"] == "code"
        ]
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError("this JSON is not a notebook") from error


def _without_magics(cell: str) -> str:
    cell = re.sub(r"\r\n?", "\n", cell)
    lines = cell.split("\n")
    if cell.lstrip().startswith("%%") and not _PYTHON_CELL.match(cell.lstrip()):
        return "\n".join("#" for _ in lines)
    # Only the lines that the parser trips on: `% n` may also continue an expression.
    for _ in lines:
        try:
            ast.parse("\n".join(lines))
            break
        except SyntaxError as error:
            at = min((error.lineno or 1) - 1, len(lines) - 1)
            magic = _MAGIC.match(lines[at])
            if not magic:
                break
            while lines[at].endswith("\\") and at + 1 < len(lines):
                lines[at], at = "", at + 1
            lines[at] = magic[1] + "pass"
    return "\n".join(lines)
