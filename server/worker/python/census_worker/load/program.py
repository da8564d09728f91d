"""Executes a plan. A statement that fails only spoils the names that it would have bound."""

import __future__

import argparse
import ast
import builtins
import linecache
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any

import torch

from census_worker import reuse, text
from census_worker.host import Host
from census_worker.kernels import adapting, log
from census_worker.load import old_torch, old_transformers, removed_apis
from census_worker.load.byte_masks import MAKES_BYTES, ByteMasks
from census_worker.load.entry import other_entry
from census_worker.load.files import let_code_read
from census_worker.load.gradients import TAKES_GRADIENTS, retry_with_gradients
from census_worker.load.modes import keep_switches
from census_worker.load.native import installed_twin, refuse_to_build
from census_worker.load.placement import START, Placement
from census_worker.load.pretrained import Pretrained
from census_worker.load.unavailable import Unavailable, fail
from census_worker.plan import ModulePlan, Plan, PlannedStatement, Span, child_paths
from census_worker.submitted import ROOT

# Casts are promoted as they are dispatched. This is for literals, which are rounded before that,
# and for code that tests its dtype.
_FLOAT32 = re.compile(r"(?<!finfo\()\b(torch|np|numpy)\.float(32)?\b")
# By file and range of lines, each statement as it was last compiled.
_compiled: dict[str, dict[range, str]] = {}


def compiled_text(filename: str, line: int) -> str:
    """The statement that holds this line, with the lines and columns that its code has."""
    return next((code for lines, code in _compiled.get(filename, {}).items() if line in lines), "")


class Program:
    def __init__(self, plan: Plan, files: Mapping[str, str], host: Host, uses_triton: bool) -> None:
        """`files` has the hash of each, by its path."""
        self.adaptations: dict[str, None] = {}
        # By kind, those of them without which the code would raise in today's torch.
        self.repairs: dict[str, str] = {}
        self._plan = plan
        self._files = files
        self._read: Callable[[str], bytes] = lambda path: host.read_file(files[path])
        self.placement = Placement(host.device, self.report)
        self._lines: dict[str, list[str]] = {}
        self._adapted: dict[object, str] = {}
        self._codes: dict[tuple[str, str], CodeType] = {}
        self._modules: dict[str, ModuleType] = {}
        # The imports on demand that nothing has asked for yet.
        self._waiting: dict[ModuleType, list[PlannedStatement]] = {}
        self._failed: list[tuple[ModuleType, PlannedStatement]] = []
        # By path: the first import that failed there, or in a module that it imports.
        self._import_errors: dict[str, ImportError] = {}
        self.makes_bytes = self._takes_gradients = False
        # The method that stands in for a missing `forward`.
        self.entry = ""
        self._promoted = False
        removed_apis.restore_attributes(self.report)
        self._pretrained = Pretrained(self.report)
        let_code_read(ROOT, files, self._read)
        _let_parsers_use_defaults()
        _let_loggers_have_more_methods()
        Unavailable.last_error = None
        reuse.undo.callback(_compiled.clear)
        reuse.undo.callback(log.reset)
        self.uses_triton = uses_triton
        if uses_triton:
            adapting.stand_in_for_a_gpu()
            adapting.show_unwritten_memory()

    def report(self, adaptation: str) -> None:
        self.adaptations[adaptation] = None

    def _report_repair(self, kind: str, adaptation: str) -> None:
        self.repairs[kind] = adaptation
        self.report(adaptation)

    def load(self) -> tuple[Any, dict[str, Any]]:
        """Returns the definition and the globals of its file."""
        namespace = vars(self._module(self._plan["path"]))
        # Leaving statements out can change how a cycle of imports unwinds.
        while self._failed:
            failed, self._failed = self._failed, []
            for module, planned in failed:
                self._execute(module, planned)
            if len(self._failed) >= len(failed):
                break
        symbol = self._plan["symbol"]
        if symbol not in namespace:
            raise NameError(f"`{symbol}` is defined only under a condition that doesn't hold here")
        if isinstance(namespace[symbol], Unavailable):
            fail(namespace[symbol])
        if entry := other_entry(namespace[symbol]):
            self.entry, namespace[symbol].forward = entry, getattr(namespace[symbol], entry)
            self._report_repair("entry", f"called `{entry}`, since there is no `forward`")
        if self._takes_gradients:
            retry_with_gradients(namespace[symbol], partial(self._report_repair, "gradients"))
        return namespace[symbol], namespace

    def globals_of(self, path: str) -> dict[str, Any]:
        return vars(self._module(path))

    def reload(self, promoted: bool) -> tuple[Any, dict[str, Any]]:
        """Executes everything again, so that constants are computed in float64, or no longer."""
        self._modules, self._failed, self._promoted = {}, [], promoted
        return self.load()

    def trees(self, only: str = "", with_asides: bool = False) -> Iterator[tuple[str, ast.Module]]:
        """The definition's statements but the imports, with their paths, at their files' lines."""
        for path, plan in self._plan["modules"].items():
            for planned in plan["steps"] if only in ("", path) else ():
                if "code" not in planned and (with_asides or "is_aside" not in planned):
                    yield path, ast.parse(self._text(path, planned["span"], "exec"))

    def _module(self, path: str) -> ModuleType:
        if path in self._modules:
            return self._modules[path]
        plan = self._plan["modules"][path]
        name = "submitted_" + path.rpartition(".")[0].removesuffix("/__init__").replace("/", ".")
        module = self._modules[path] = ModuleType(name)
        reuse.patch(sys.modules, name, module)
        missing = partial(self._missing_attribute, module, path)
        own_builtins = {"__import__": self._import, "open": _open, START: self.placement.start}
        vars(module).update(
            __file__=installed_twin(path) or ROOT + path,
            __census_path__=path,
            __builtins__=vars(builtins) | own_builtins,
            __getattr__=missing,
        )
        # Importing these at once would make cycles that the package doesn't have.
        self._waiting[module] = [planned for planned in plan["steps"] if "on_demand" in planned]
        with Unavailable.dropping_decorators(self._report_dropped):
            for planned in plan["steps"]:
                if "on_demand" not in planned:
                    self._execute(module, planned)
        if path == self._plan["path"] or vars(module)["__getattr__"] is not missing:
            self._demand(module)
        return module

    def _demand(self, module: ModuleType, bound: str = "") -> None:
        """Makes the waiting imports that bind this name, or all of them."""
        waiting = self._waiting[module]
        while planned := next((p for p in waiting if not bound or bound in p["binds"]), None):
            waiting.remove(planned)
            self._execute(module, planned)

    def _missing_attribute(self, module: ModuleType, path: str, name: str) -> object:
        plan = self._plan["modules"][path]
        children = [child for child in child_paths(path, name) if child in self._plan["modules"]]
        self._demand(module, name)
        if not (name in vars(module) or children or name.startswith("__")):
            self._demand(module, "*")
        if name in vars(module):
            return vars(module)[name]
        if children:
            return self._module(children[0])
        if "error" in plan and not name.startswith("__"):
            return Unavailable(name, _syntax_error(path, plan))
        raise AttributeError(f"{path} has no attribute {name!r}")

    def _report_dropped(self, decorator: str) -> None:
        self.report(f"dropped the decorator `@{decorator}`, which is not available")

    def _execute(self, module: ModuleType, planned: PlannedStatement) -> None:
        namespace = vars(module)
        path = namespace["__census_path__"]
        try:
            for span, truth in planned.get("guards", []):
                if bool(eval(self._compile(path, span, "eval"), namespace)) != truth:
                    return
            exec(self._compile(path, planned["span"], "exec", planned.get("code")), namespace)
            if namespace.get("has_torch_function") is torch.overrides.has_torch_function:
                namespace["has_torch_function"] = _has_torch_function
            for name in planned["binds"] if "code" not in planned else ():
                keep_switches(namespace.get(name), partial(self._report_repair, "modes"))
            if "note" in planned:
                self.report(planned["note"])
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            if "undecorated" in planned:
                line = planned.pop("undecorated")
                self.report(f"dropped the failing decorators of `{planned['binds'][0]}`")
                self._execute(module, {**planned, "span": (line, *planned["span"][1:])})
                return
            if isinstance(error, NameError) and "__census_star_error__" in namespace:
                error = namespace["__census_star_error__"]
            if isinstance(error, ImportError | AttributeError | NameError):
                self._failed.append((module, planned))
            for name in planned["binds"]:
                namespace.setdefault(name, Unavailable(name, error))

    def _compile(self, path: str, span: Span, mode: str, code: str | None = None) -> CodeType:
        key = path, tuple(span), code
        if key not in self._adapted:
            given = self._text(path, span, mode) if code is None else "\n" * (span[0] - 1) + code
            self._adapted[key] = self._adapt(given, path)
        code = self._adapted[key]
        # Both spellings have these letters, and most statements can skip the pattern.
        if self._promoted and "loat" in code:
            code = _FLOAT32.sub(r"\1.float64", code).replace("FloatTensor", "DoubleTensor")
        if mode == "exec":
            _compiled.setdefault(ROOT + path, {})[range(span[0], span[2] + 1)] = code
        if self.uses_triton:
            tree = self.placement.starting_in_time(code, mode) or ast.parse(code, ROOT + path, mode)
            return _code_of(adapting.AsIfOnGpu(self.report, self._promoted).visit(tree), path, mode)
        # A job loads its program three times, and promotion changes few statements.
        if (path, code) not in self._codes:
            source = self.placement.starting_in_time(code, mode) or code
            self._codes[path, code] = _code_of(source, path, mode)
        return self._codes[path, code]

    def _adapt(self, code: str, path: str) -> str:
        """Makes the adaptations that a statement's text calls for."""
        if not self.makes_bytes and MAKES_BYTES.search(code):
            self.makes_bytes = True
            reuse.enter_mode(ByteMasks(partial(self._report_repair, "byte_masks")))
        if "yaml.load(" in code:
            removed_apis.let_yaml_choose_a_loader(partial(self._report_repair, "yaml"))
        if "_ConvNd)" in code:
            report = partial(self._report_repair, "padding_mode")
            removed_apis.let_convolutions_omit_their_padding_mode(report)
        self._takes_gradients |= bool(TAKES_GRADIENTS.search(code))
        old_torch.restore_functions(code, self._source(path), self._report_repair)
        old_transformers.restore_rotary_settings(code, partial(self._report_repair, "rotary"))
        if "from_pretrained" in code:
            self._pretrained.is_hub_named = True
            self._pretrained.adapt_libraries()
        return removed_apis.without_dotted_layers(code, partial(self._report_repair, "dots"))

    def _text(self, path: str, span: Span, mode: str) -> str:
        """The code at `span`, after as many blank lines as keep its numbers."""
        first, column, last, end_column = span
        lines = [line.encode() for line in self._source(path)[first - 1 : last]]
        lines[-1] = lines[-1][:end_column]
        indent = lines[0][:column].decode()
        code = b"".join(lines)[column:].decode()
        if mode == "eval":
            code = f"({code})"
        elif indent.isspace() and first > 1:
            return "\n" * (first - 2) + f"if True:\n{indent}{code}"
        return "\n" * (first - 1) + code

    def _source(self, path: str) -> list[str]:
        if path not in self._lines:
            source = "".join(text.read_cells(path, self._read(path)))
            lines = self._lines[path] = text.split_lines(source)
            linecache.cache[ROOT + path] = (len(source), None, lines, ROOT + path)
        return self._lines[path]

    def _import(
        self,
        name: str,
        globals: dict[str, Any] | None = None,
        locals: dict[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> object:
        caller = sys._getframe(1)
        path = caller.f_globals.get("__census_path__")
        # Native code that imports something calls the importer of the frame it runs under.
        if path is None or isinstance(fromlist, list):
            return builtins.__import__(name, globals, locals, fromlist or (), level)
        plan = self._plan["modules"][path]
        guarded = caller.f_lineno in plan["guarded_imports"]
        written = "." * level + name
        try:
            if written in plan["links"]:
                return self._import_own(path, written, fromlist or (), guarded)
            if level:
                raise ModuleNotFoundError(f"No module named {written!r}", name=written)
            return self._import_installed(name, fromlist or (), guarded)
        except (ImportError, SyntaxError) as error:
            if guarded:
                raise
            return self._defer(error, written, fromlist or (), caller.f_globals)

    def _import_own(self, path: str, written: str, names: Sequence[str], guarded: bool) -> object:
        links = self._plan["modules"][path]["links"]
        target = links[written]
        module, plan = self._module(target), self._plan["modules"][target]
        if error := self._import_errors.get(target):
            # Python would have failed here, and the `try` around it may choose another backend.
            if guarded:
                raise error
            self._import_errors.setdefault(path, error)
        if not names:
            top, *below = written.split(".")
            if top in links:
                return self._module(links[top])
            for part in reversed(below):
                module = SimpleNamespace(**{part: module})  # type: ignore[assignment]
            return module
        if "*" in names:
            if "error" in plan:
                raise _syntax_error(target, plan)
            self._demand(module)
            public = [name for name in vars(module) if name[0] != "_"]
            exported = [*plan.get("exports", public), "__census_star_error__"]
            present = {name: getattr(module, name) for name in exported if hasattr(module, name)}
            return SimpleNamespace(__all__=list(present), **present)
        star_error = vars(module).get("__census_star_error__")
        if star_error and not all(hasattr(module, name) for name in names):
            raise star_error
        return module

    def _import_installed(self, name: str, names: Sequence[str], guarded: bool) -> object:
        loaded = len(sys.modules)
        try:
            module = builtins.__import__(name, fromlist=names)
        except ImportError:
            # Code that guards an old import knows the new one too.
            stand_in = None if guarded else removed_apis.replace_module(name, self.report)
            if stand_in is None:
                raise
            if not names:
                parent, _, child = name.rpartition(".")
                reuse.patch(vars(sys.modules[parent]), child, stand_in)
                return sys.modules[name.partition(".")[0]]
            module = stand_in
        if len(sys.modules) != loaded:
            reuse.watch_libraries()
        if "cpp_extension" in (*name.split("."), *names):
            refuse_to_build()
        self._pretrained.adapt_libraries()
        adapting.take_over_launches()
        if guarded or all(wanted == "*" or hasattr(module, wanted) for wanted in names):
            return module
        values = {}
        for wanted in names:
            values[wanted] = getattr(module, wanted, None)
            if not hasattr(module, wanted):
                values[wanted] = removed_apis.find_moved(name, wanted, self.report)
                if values[wanted] is None:
                    raise ImportError(f"cannot import name {wanted!r} from {name!r}", name=name)
        return SimpleNamespace(**values)

    def _defer(
        self, error: Exception, written: str, names: Sequence[str], importer: dict[str, Any]
    ) -> object:
        """Lets a failed import pass, so that only a use of it fails."""
        if isinstance(error, ImportError):
            self._import_errors.setdefault(importer["__census_path__"], error)
        self.report(f"went on without `{written}`, which can't be imported")
        if "*" in names:
            importer.setdefault("__census_star_error__", error)
            return SimpleNamespace()
        top = written.partition(".")[0]
        if not names and top != written and top in sys.modules:
            return sys.modules[top]
        return Unavailable(written if names else top, error)


def _code_of(source: Any, path: str, mode: str) -> CodeType:
    # Annotations stay unevaluated, since they may name packages that aren't installed.
    code: CodeType = compile(source, ROOT + path, mode, __future__.annotations.compiler_flag, True)
    return code


def _has_torch_function(values: Iterable[object]) -> bool:
    """torch's own is true under any of our modes, and a copy of its code would then call itself."""
    others = (
        type(value) for value in values if type(value) not in (torch.Tensor, torch.nn.Parameter)
    )
    return any(hasattr(cls, "__torch_function__") for cls in others)


def _open(*args: Any, **kwargs: Any) -> Any:
    """A module's builtins are a copy, which may be older than `let_code_read`."""
    return open(*args, **kwargs)


def _syntax_error(path: str, plan: ModulePlan) -> SyntaxError:
    message, line = plan["error"]
    return SyntaxError(message, (ROOT + path, line, 0, ""))


def _let_parsers_use_defaults() -> None:
    """A script's settings often come from argparse, and its data folder is rarely one of them."""

    def defaults_only(parser: argparse.ArgumentParser, *args: Any, **kwargs: Any) -> Any:
        for action in parser._actions:
            action.required = False
        return original(parser, *args, **kwargs)

    original = argparse.ArgumentParser.parse_known_args
    reuse.patch_class(argparse.ArgumentParser, "parse_known_args", defaults_only)


def _let_loggers_have_more_methods() -> None:
    """Some packages add `warning_once` and the like to Logger, in a statement that nothing names."""

    def missing(logger: logging.Logger, name: str) -> Callable[..., None]:
        if not re.fullmatch(r"(debug|info|warning|error)_\w+", name):
            raise AttributeError(f"'Logger' object has no attribute {name!r}")
        return lambda *args, **kwargs: None

    if "__getattr__" not in vars(logging.Logger):
        reuse.patch_class(logging.Logger, "__getattr__", missing)
