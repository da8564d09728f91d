"""Reads and edits the keywords of an expression that constructs a config."""

import ast
from functools import lru_cache


@lru_cache(maxsize=256)
def read_config(expression: str) -> tuple[str, dict[str, str]]:
    """What it calls, and with which keywords. The first is empty if it is no call."""
    try:
        call = ast.parse(expression, mode="eval").body
    except SyntaxError:
        return "", {}
    if not isinstance(call, ast.Call):
        return "", {}
    return ast.unparse(call.func), {k.arg: ast.unparse(k.value) for k in call.keywords if k.arg}


@lru_cache(maxsize=1024)
def with_field(expression: str, field: str, value: str | None) -> str:
    """None leaves the field out. "a.b" is a field of the config in the field `a`."""
    constructor, fields = read_config(expression)
    name, _, inner = field.partition(".")
    if not constructor or (inner and name not in fields):
        return expression
    call = ast.parse(expression, mode="eval").body
    assert isinstance(call, ast.Call)
    text = with_field(fields[name], inner, value) if inner else value
    keywords = [ast.keyword(name, ast.parse(text, mode="eval").body)] if text else []
    place = next((i for i, k in enumerate(call.keywords) if k.arg == name), len(call.keywords))
    call.keywords[place : place + 1] = keywords
    return ast.unparse(call)
