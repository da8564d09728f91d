"""A torch.export archive as a Subject. See subject.h."""

import contextlib
import copy
import importlib
import io
import linecache
import logging
import re
import sys
import traceback
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import torch
from torch.export.graph_signature import InputKind
from torch.utils import _pytree

from census_worker.arguments import (
    DEFAULT,
    FITTED,
    Argument,
    Arguments,
    Array,
    Python,
    arrays_in,
    describe,
)
from census_worker.exported_records import on_the_cpu, programs_in, with_plain_records
from census_worker.failures import Refusal, answer_for, message_of, refusing
from census_worker.fit.layouts import STANDARD_SHAPES
from census_worker.host import Host, Json
from census_worker.outputs import Returned
from census_worker.target import State, load_into, random_state, saved_by, seed_generators, state_of

_DAMAGED = (zipfile.BadZipFile, ValueError, LookupError, TypeError, AttributeError)


class ExportedInstance:
    def __init__(self, subject: "ExportedSubject", gradients: bool = False) -> None:
        self._subject, self._gradients = subject, gradients
        self._module = _with_own_arrays(subject.module, {})

    def state(self) -> State:
        return state_of(self._module)

    def saved(self) -> list[tuple[str, torch.Tensor]]:
        return saved_by(self._module)

    def load(self, state: list[tuple[str, torch.Tensor]]) -> str:
        return load_into(self._module, state)

    def leave_training(self) -> None:
        """It is never in training mode."""

    def remember(self) -> None:
        """A copy is as quick to make as a snapshot."""

    def is_as_remembered(self) -> bool:
        return False

    def here(self) -> Json:
        """Each line of the generated code assigns one node, which remembers its origin."""
        for frame, line in traceback.walk_stack(sys._getframe()):
            if "eval_with_key" in frame.f_code.co_filename:
                name = linecache.getline(frame.f_code.co_filename, line).partition("=")[0].strip()
                origin = self._subject.origins.get(name, "")
                places = re.findall(r'File "([^"]+)", line (\d+).*\n\s*(.*)', origin)
                for path, number, text in reversed(places):
                    if "/torch/" not in path:
                        return {"path": path, "line": int(number), "text": text}
        return {}

    def call(self, arguments: Arguments, arrays: list[torch.Tensor], method: str = "") -> Returned:
        supply = iter(arrays)
        with refusing("STAGE_CALL"), torch.set_grad_enabled(self._gradients):
            flat = [
                next(supply) if isinstance(example, torch.Tensor) else example
                for example in self._subject.examples.values()
            ]
            args, kwargs = _pytree.tree_unflatten(flat, self._subject.in_spec)
            return Returned(self._module(*args, **kwargs))


class ExportedSubject:
    def __init__(self, implementation: Json, host: Host) -> None:
        self._host = host
        data = host.read_file(implementation["files"][0]["sha256"])
        # What is wrong with a damaged archive is for the loader to say.
        with contextlib.suppress(*_DAMAGED):
            data = with_plain_records(on_the_cpu(data))
        self._declared = implementation.get("declaration", {}).get("arguments", {})
        self._program = _load(data)
        self.examples, self.in_spec = _examples(self._program), self._program.call_spec.in_spec

    @cached_property
    def module(self) -> torch.fx.GraphModule:
        """Only copies of it are called."""
        return self._program.module()

    @cached_property
    def origins(self) -> dict[str, str]:
        """By the name of each node, its stack trace."""
        return {node.name: node.meta.get("stack_trace") or "" for node in self.module.graph.nodes}

    def fit(self) -> Json:
        """The standard shapes if its dynamic axes allow them, and else its examples' shapes."""
        declared = Arguments.from_json(self._declared)
        for standard in (True, False):
            guessed = dict(self._guess(standard))
            arguments = self.complete(Arguments(declared.init, guessed | declared.call).to_json())
            arrays = arrays_in(Arguments.from_json(arguments).call)
            try:
                inputs = [self._host.shared_input(array.shape, array.dtype) for array in arrays]
                ExportedInstance(self).call(Arguments.from_json(arguments), inputs)
                break
            except Refusal as refusal:
                if not standard:
                    raise Refusal(refusal.answer | {"arguments": arguments}) from None
        return arguments

    def complete(self, arguments: Json) -> Json:
        given, examples = Arguments.from_json(arguments), self.examples
        complete = {}
        with refusing("STAGE_CALL"):
            if unknown := [*given.init, *(name for name in given.call if name not in examples)]:
                raise TypeError(f"the archive has no argument {unknown[0]!r}: {list(examples)}")
            for name, example in examples.items():
                if not isinstance(example, torch.Tensor):
                    complete[name] = Argument(Python(describe(example)), DEFAULT)
                elif name in given.call and isinstance(given.call[name].value, Array):
                    complete[name] = given.call[name]
                else:
                    raise TypeError(f"the archive needs an array for {name!r}")
        return Arguments(call=complete).to_json()

    def seed(self, seed: int) -> None:
        seed_generators(seed)

    def random_state(self) -> str:
        return random_state()

    def promote(self) -> None:
        """Its casts are operations, and are promoted as they are dispatched."""

    def construct(
        self, arguments: Arguments, training: bool, gradients: bool, draws_few: bool
    ) -> ExportedInstance:
        with refusing("STAGE_CONSTRUCT"):
            if training:
                raise NotImplementedError(
                    "an exported program keeps the mode that it was exported in"
                )
        return ExportedInstance(self, gradients)

    def is_fixed_in_training(self) -> bool:
        """The archive doesn't record its mode, but some operations follow from it."""
        return any(map(_shows_training, self._program.graph.nodes))

    def adaptations(self) -> list[str]:
        return []

    def _guess(self, standard: bool) -> Iterator[tuple[str, Argument]]:
        for name, example in self.examples.items():
            if isinstance(example, torch.Tensor):
                shape = [_example_size(size) for size in example.shape]
                if standard:
                    wanted = STANDARD_SHAPES.get(len(shape), shape)
                    sizes = zip(example.shape, wanted, strict=True)
                    shape = [own if isinstance(own, int) else size for own, size in sizes]
                dtype = str(example.dtype).removeprefix("torch.")
                yield name, Argument(Array(tuple(shape), dtype), FITTED)


def _with_own_arrays(value: Any, copies: dict[Any, Any]) -> Any:
    """A module's deep copy would also copy its graph, and generate its code again."""
    if isinstance(value, torch.nn.Module):
        module = object.__new__(type(value))
        vars(module).update(_with_own_arrays(vars(value), copies))
        return module
    if type(value) in (dict, OrderedDict):
        return type(value)((key, _with_own_arrays(item, copies)) for key, item in value.items())
    if type(value) is torch.nn.Parameter:
        # Its own deep copy would part those that share their memory.
        if id(value) not in copies:
            values = copy.deepcopy(value.detach(), copies)
            copies[id(value)] = torch.nn.Parameter(values, value.requires_grad)
        return copies[id(value)]
    return copy.deepcopy(value, copies) if isinstance(value, torch.Tensor) else value


def _shows_training(node: torch.fx.Node) -> bool:
    """Dropout that is on in any mode is the code's own doing."""
    formal = getattr(getattr(node.target, "_schema", None), "arguments", [])
    given = dict(zip((argument.name for argument in formal), node.args, strict=False)) | node.kwargs
    if given.get("training") and given.get("running_mean") is not None:
        return True
    layers = [str(kind) for _, kind in (node.meta.get("nn_module_stack") or {}).values()]
    follows_mode = "".join(layers[-1:]).startswith("torch.nn.modules.") or ".training" in "".join(
        (node.meta.get("stack_trace") or "").strip().rpartition("File ")[2:]
    )
    return follows_mode and bool(given.get("train") or given.get("dropout_p"))


def _example_size(size: Any) -> int:
    return size if isinstance(size, int) else int(size.node.hint or 2)


def _examples(program: torch.export.ExportedProgram) -> dict[str, Any]:
    """Its flattened inputs by name: fake tensors, and the constants that it was exported with."""
    values = {
        node.name: node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")
    }
    examples = {}
    for spec in program.graph_signature.input_specs:
        if spec.kind == InputKind.USER_INPUT:
            example = getattr(spec.arg, "value", values.get(spec.arg.name))
            is_symbol = isinstance(example, torch.SymInt)
            examples[spec.arg.name] = _example_size(example) if is_symbol else example
    return examples


class _Causes(logging.Handler):
    """torch.export.load logs the real error, and raises one that says to read the log."""

    def __init__(self) -> None:
        super().__init__()
        self.errors: list[BaseException] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and record.exc_info[1]:
            self.errors.append(record.exc_info[1])


@contextlib.contextmanager
def _parsing_once() -> Iterator[None]:
    """Torch's loader parses the same few annotations and sizes again for each node of a graph."""
    with contextlib.ExitStack() as patches:
        for module, name in (("typing", "get_type_hints"), ("sympy", "sympify")):
            home = importlib.import_module(module)
            patches.callback(setattr, home, name, getattr(home, name))
            setattr(home, name, _remembering(getattr(home, name)))
        yield


def _remembering(parse: Callable[..., Any]) -> Callable[..., Any]:
    known: dict[object, Any] = {}

    def remembering(text: object, *args: Any, **names: Any) -> Any:
        is_plain = not args and all(type(scope) is dict for scope in names.values())
        if not (is_plain and names and isinstance(text, str | type)):
            return parse(text, *args, **names)
        # The loader only ever adds names.
        key = text, *map(len, names.values())
        if key not in known:
            known[key] = parse(text, **names)
        return known[key]

    return remembering


def _load(data: bytes) -> torch.export.ExportedProgram:
    causes, logger = _Causes(), logging.getLogger("torch.export")
    logger.addHandler(causes)
    try:
        with _parsing_once():
            return torch.export.load(io.BytesIO(data))
    except Exception as error:
        cause = causes.errors[0] if causes.errors else error
        answer = answer_for(cause, "STAGE_LOAD")
        if answer["outcome"] != "OUTCOME_OUT_OF_MEMORY":
            answer["outcome"] = "OUTCOME_INVALID_ARTIFACT"
            answer["failure"]["message"] = _explain(cause, data)
        raise Refusal(answer) from None
    finally:
        logger.removeHandler(causes)


def _explain(error: BaseException, data: bytes) -> str:
    if unknown := re.search(
        r"(?:resolve|Unsupported target.*:) \(?torch\.ops\.([\w.]*\w)", str(error)
    ):
        return (
            f"this torch.export archive uses the unknown operator {unknown[1]}. "
            "Submit the Python source, or an archive with only torch's operators."
        )
    reason = message_of(error).partition("\n")[0].rstrip(".")
    if re.search(
        r"in pytree is not registered|namedtuple class|Can't get attribute|No module", reason
    ):
        return (
            f"this torch.export archive needs a class that it doesn't hold: {reason}. Export it "
            "with tensors, tuples and dicts for inputs, or submit the Python source."
        )
    advice = (
        "Export it again with that version, or submit" if _is_from_another_torch(data) else "Submit"
    )
    return (
        f"torch {torch.__version__} cannot load this torch.export archive: {reason}. "
        f"{advice} the Python source."
    )


def _is_from_another_torch(data: bytes) -> bool:
    with contextlib.suppress(*_DAMAGED), zipfile.ZipFile(io.BytesIO(data)) as archive:
        versions = {one["torch_version"].partition("+")[0] for one in programs_in(archive).values()}
        return versions != {torch.__version__.partition("+")[0]}
    return True
