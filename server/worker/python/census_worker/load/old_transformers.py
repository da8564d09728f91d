"""For copies of older models of transformers, whose rotary settings its configs now keep elsewhere."""

import re
import sys
from collections.abc import Callable
from typing import Any

import torch

from census_worker import reuse
from census_worker.load.removed_apis import Report


def restore_rotary_settings(code: str, report: Report) -> None:
    """Those that the code reads, if it has imported the library."""
    configs = sys.modules.get("transformers.configuration_utils")
    if not configs or "rope_parameters" in code:
        return
    if re.search(r"config\.rope_theta\b", code):
        reuse.patch_class(configs.PreTrainedConfig, "__getattr__", _with_theta(report))
    if re.search(r"rope_scaling\[['\"]type['\"]\]", code):
        current = configs.PreTrainedConfig.rope_scaling
        reuse.patch_class(
            configs.PreTrainedConfig, "rope_scaling", current.getter(_scaling(report))
        )
    if "ROPE_INIT_FUNCTIONS[" in code and (
        tables := sys.modules.get("transformers.modeling_rope_utils")
    ):
        reuse.patch(tables.ROPE_INIT_FUNCTIONS, "default", _unscaled_frequencies(report))


def _is_read_by_submitted_code() -> bool:
    frame = sys._getframe(2)
    # A config looks its attributes up by a method of its own.
    while frame.f_code.co_name == "__getattribute__" and frame.f_back:
        frame = frame.f_back
    return "__census_path__" in frame.f_globals


def _with_theta(report: Report) -> Callable[[Any, str], Any]:
    def missing(config: Any, name: str) -> Any:
        settings = vars(config).get("rope_parameters") or {}
        if name != "rope_theta" or name not in settings or not _is_read_by_submitted_code():
            raise AttributeError(f"{type(config).__name__!r} object has no attribute {name!r}")
        report("restored the removed `rope_theta` of a config")
        return settings[name]

    return missing


def _scaling(report: Report) -> Callable[[Any], Any]:
    def scaling(config: Any) -> Any:
        settings = config.rope_parameters
        if settings and settings.get("rope_type") == "default" and _is_read_by_submitted_code():
            report("restored the removed `None` of a config's `rope_scaling`")
            return None
        return settings

    return scaling


def _unscaled_frequencies(report: Report) -> Callable[..., tuple[torch.Tensor, float]]:
    def frequencies(config: Any, device: Any = None, **_: Any) -> tuple[torch.Tensor, float]:
        report("restored the removed `ROPE_INIT_FUNCTIONS['default']`")
        settings = vars(config) | (getattr(config, "rope_parameters", None) or {})
        head = settings.get("head_dim") or config.hidden_size // config.num_attention_heads
        width = int(head * (settings.get("partial_rotary_factor") or 1))
        return settings["rope_theta"] ** -(torch.arange(0, width, 2, device=device) / width), 1.0

    return frequencies
