"""Builds a pretrained network without its checkpoint, which the sandbox can't fetch or read.

The weights get values that follow from the checkpoint's name, so that a change of name shows.
"""

import functools
import importlib
import math
import os
import sys
import zlib
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from census_worker import reuse
from census_worker.load.hub import Hub
from census_worker.submitted import ROOT

_PERIOD = 4093  # A prime, so that the rows of a matrix still differ.
# A larger matrix is nearly always in a classifier that the code throws away, and is only a view.
_LARGE_IF_PRETRAINED, _LARGE = 1 << 22, 1 << 26
_OPTIONS_OF_THE_HUB = {"source", "trust_repo", "force_reload", "verbose", "skip_validation"}
_INITIALISERS = {"kaiming_uniform_", "kaiming_normal_", "uniform_", "normal_"}


class Checkpoint(dict[str, Any]):
    """Has no weights, and is its own "state_dict" or "model"."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def __missing__(self, key: object) -> "Checkpoint":
        return Checkpoint(f"{self.name}/{key}")

    def get(self, key: str, default: Any = None) -> Any:
        return self[key]

    def pop(self, key: str, default: Any = None) -> Any:
        del self[key]
        return self[key]

    def __delitem__(self, key: str) -> None:
        self.name += f" without {key}"


class Pretrained:
    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        # Whether the code mentions `from_pretrained`.
        self.is_hub_named = False
        # The checkpoints that have been read. The code may load a copy, which has no name.
        self._skipped: dict[str, None] = {}
        # By the file that each would have been saved as.
        self._urls: dict[str, str] = {}
        self._adapted: set[str] = set()
        reuse.patch(vars(torch.hub), "download_url_to_file", self._note_download)
        reuse.patch(vars(torch.hub), "load", functools.partial(self._build, torch.hub.load))
        reuse.patch(vars(torch), "load", functools.partial(self._read, torch.load))
        reuse.patch(vars(os), "mkdir", functools.partial(_make_folder, os.mkdir))
        self._let_checkpoints_load()

    def adapt_libraries(self) -> None:
        """Those that have been imported by now."""
        adapters = {
            "torchvision.models._api": _make_builders_lean,
            "timm.models._builder": self._adapt_timm,
        }
        # Its classes take seconds to import, which it does only when they are asked for.
        if self.is_hub_named:
            adapters["transformers"] = Hub(self._load, self._report).adapt
        for name, adapt in adapters.items():
            if name in sys.modules and name not in self._adapted:
                self._adapted.add(name)
                adapt(sys.modules[name])

    def _adapt_timm(self, builder: Any) -> None:
        def load(model: torch.nn.Module, pretrained_cfg: Any = None, **_: Any) -> None:
            source = pretrained_cfg or {}
            self._load(model, source.get("hf_hub_id") or source.get("url", ""))

        reuse.patch(vars(builder), "load_pretrained", load)

    def _load(self, model: torch.nn.Module, name: str) -> None:
        model.load_state_dict(self._skip(name))

    def _build(
        self, original: Callable[..., Any], repo_or_dir: Any, model: str, *args: Any, **kwargs: Any
    ) -> Any:
        """The hub would fetch the code too, and torchvision's is installed."""
        if str(repo_or_dir).partition(":")[0] != "pytorch/vision":
            return original(repo_or_dir, model, *args, **kwargs)
        models = importlib.import_module("torchvision.models")
        self.adapt_libraries()
        self._report(f"built `{model}` from the installed torchvision, and not `{repo_or_dir}`")
        build = getattr(models, model, None) or models.get_model_builder(model)
        return build(*args, **{k: v for k, v in kwargs.items() if k not in _OPTIONS_OF_THE_HUB})

    def _note_download(self, url: str, dst: str, *args: Any, **kwargs: Any) -> None:
        self._urls[dst] = url

    def _read(self, original: Callable[..., Any], f: Any, *args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1)
        is_download = caller.f_globals is vars(torch.hub)
        # Any other file is data, for which nothing can stand in.
        is_for_weights = is_download or any("state_dict" in n for n in caller.f_code.co_names)
        if not (is_for_weights and isinstance(f, str | os.PathLike)) or os.access(f, os.R_OK):
            return original(f, *args, **kwargs)
        return self._skip(self._urls.get(str(f), str(f)))

    def _skip(self, name: str) -> Checkpoint:
        self._report(f"made up the pretrained weights of `{name}`, which was not loaded")
        self._skipped[name] = None
        return Checkpoint(name)

    def _let_checkpoints_load(self) -> None:
        original = torch.nn.Module.load_state_dict

        def load(module: torch.nn.Module, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
            name = state_dict.name if isinstance(state_dict, Checkpoint) else ""
            if not name and self._skipped and _has_nothing_new(state_dict, module):
                name = " ".join(self._skipped)
            if not name or sys._getframe(1).f_globals["__name__"] == "census_worker.target":
                return original(module, state_dict, *args, **kwargs)
            _make_up_weights(module, name)
            return torch.nn.modules.module._IncompatibleKeys([], [])

        reuse.patch_class(torch.nn.Module, "load_state_dict", load)


def _make_folder(original: Callable[..., None], path: Any, *args: Any, **kwargs: Any) -> None:
    """Code may ask for its downloads in a folder beside its source, which isn't on any disk."""
    if not f"{path}/".startswith(ROOT):
        original(path, *args, **kwargs)


def _has_nothing_new(state: Any, module: torch.nn.Module) -> bool:
    """As a checkpoint's empty copy, or the module's own state after an update from that."""
    own = {weight.data_ptr() for weight in module.state_dict().values() if torch.is_tensor(weight)}
    return all(item.data_ptr() in own for item in state.values() if torch.is_tensor(item))


def _make_up_weights(module: torch.nn.Module, checkpoint: str) -> None:
    for name, weight in module.named_parameters():
        if torch.nn.parameter.is_lazy(weight) or not weight.is_floating_point():
            continue
        if weight.dim() > 1 and weight.is_contiguous():
            drawn = _drawn(f"{checkpoint} {name}", _PERIOD) / math.sqrt(weight[0].numel())
            repeated = drawn.repeat(weight.numel() // _PERIOD + 1)[: weight.numel()]
            weight.data.copy_(repeated.view(weight.shape))
        elif name.endswith("bias"):
            weight.data.zero_()


def _drawn(label: str, count: int) -> torch.Tensor:
    return torch.randn(count, generator=torch.Generator().manual_seed(zlib.crc32(label.encode())))


def _make_builders_lean(registry: Any) -> None:
    for builder in registry.BUILTIN_MODELS.values():
        for home in (builder.__module__, builder.__module__.rpartition(".")[0]):
            names = vars(sys.modules[home])
            if builder.__name__ in names and names[builder.__name__] is builder:
                reuse.patch(names, builder.__name__, _lean(builder))


def _lean(builder: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(builder)
    def build(*args: Any, **kwargs: Any) -> Any:
        is_pretrained = any([*args[:1], kwargs.get("weights"), kwargs.get("pretrained")])
        with _Lean(is_pretrained):
            return builder(*args, **kwargs)

    return build


class _Lean(TorchFunctionMode):
    """Spares the memory of large matrices, and the time to draw what a checkpoint replaces."""

    def __init__(self, is_pretrained: bool) -> None:
        super().__init__()
        self._is_pretrained = is_pretrained
        self._large = _LARGE_IF_PRETRAINED if is_pretrained else _LARGE

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        shape = args[0] if func is torch.empty and args and type(args[0]) is tuple else ()
        if len(shape) == 2 and math.prod(shape) > self._large:
            return (_drawn("", sum(shape)) / math.sqrt(shape[1])).as_strided(shape, (1, 1))
        if getattr(func, "__name__", "") in _INITIALISERS:
            weight = args[0] if args else kwargs["tensor"]
            if weight.numel() > self._large or (self._is_pretrained and weight.dim() > 1):
                return weight
        return func(*args, **kwargs)
