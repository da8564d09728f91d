"""Lets a torch.export archive load without its GPU, or the classes that it returns its arrays in.

Such a *record*, as a ModelOutput, a dataclass or a named tuple, is in the archive only by its name,
and torch refuses a name that nobody has registered. A dict or a tuple of that name takes its place.
"""

import io
import itertools
import json
import zipfile
from collections.abc import Iterable
from typing import Any, NoReturn

from torch.utils import _pytree

from census_worker.host import Json
from census_worker.scan.artifacts import is_program

_RECORD = "census.Record"


def with_plain_records(data: bytes) -> bytes:
    """The same bytes if it returns no record."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        programs = programs_in(archive)
        changed = {name: json.dumps(one) for name, one in programs.items() if _replace_all(one)}
        if not changed:
            return data
        if _RECORD not in _pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE:
            _pytree.register_pytree_node(_Record, _flatten, _build, serialized_type_name=_RECORD)
        return _copy_of(archive, changed)


def on_the_cpu(data: bytes) -> bytes:
    """The same bytes if it names no GPU. Its example inputs are left out, since Census has its own."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        texts = {name: archive.read(name) for name in archive.namelist() if name.endswith(".json")}
        changed = {
            name: json.dumps(json.loads(text, object_hook=_without_gpu))
            for name, text in texts.items()
            if b'"cuda"' in text
        }
        examples = {name: "" for name in archive.namelist() if "/sample_inputs/" in name}
        return _copy_of(archive, changed | examples) if changed else data


def _without_gpu(item: Json) -> Json:
    is_gpu = item.keys() == {"type", "index"} and item["type"] == "cuda"
    return {"type": "cpu", "index": None} if is_gpu else item


def _copy_of(archive: zipfile.ZipFile, changed: dict[str, str]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as copy:
        for name in archive.namelist():
            copy.writestr(name, changed[name] if name in changed else archive.read(name))
    return buffer.getvalue()


def programs_in(archive: zipfile.ZipFile) -> dict[str, Json]:
    """By the names of their entries."""
    names = (name for name in archive.namelist() if is_program(name.partition("/")[2] or name))
    return {name: json.loads(archive.read(name)) for name in names}


def _replace_all(program: Json) -> bool:
    """Returns whether there was any record."""
    found = False
    for call in program["graph_module"]["module_call_graph"]:
        if signature := call.get("signature"):
            protocol, spec = json.loads(signature["out_spec"])
            if (plain := _plain(spec)) != spec:
                signature["out_spec"], found = json.dumps([protocol, plain]), True
    return found


def _plain(spec: Json) -> Json:
    children = [_plain(child) for child in spec["children_spec"]]
    kind = spec["context"] if spec["type"] == "collections.namedtuple" else spec["type"]
    if kind is None or kind.startswith(("builtins.", "collections.", "torch.")):
        return spec | {"children_spec": children}
    context = [kind.rpartition(".")[2], _fields(spec["context"], len(children))]
    return {"type": _RECORD, "context": json.dumps(context), "children_spec": children}


def _fields(context: object, count: int) -> list[str] | None:
    """Those that have a value, and then those that are None. Nothing if they have no names."""
    try:
        names = json.loads(context) if isinstance(context, str) else context
    except ValueError:
        return None
    match names:
        # As torch.export.register_dataclass writes it.
        case [list(given), list(absent)] if len(given) == count:
            return [*given, *absent]
        case list() if len(names) == count and all(isinstance(name, str) for name in names):
            return names
    return None


class _Record:
    """Only the key under which torch finds `_build`."""


def _build(values: Iterable[Any], context: tuple[str, list[str] | None]) -> object:
    name, fields = context
    if fields is None:
        return type(name, (tuple,), {})(values)
    return type(name, (dict,), {})(itertools.zip_longest(fields, values))


def _flatten(record: _Record) -> NoReturn:
    raise TypeError("a record is only ever returned")
