"""Stands in for `from_pretrained` of transformers, whose configs come with their checkpoints.

The model keeps its default depth, and the width that its name gives, which the code around it counts on.
"""

import json
import re
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import torch

from census_worker import reuse
from census_worker.load.unavailable import Unavailable

_FINDS_THE_CHECKPOINT = ("revision", "subfolder", "variant")
# Of BERT and its kin, by a word of a checkpoint's name.
_WIDTHS, _BASE_WIDTH, _HEAD_WIDTH = {"tiny": 128, "mini": 256, "large": 1024}, 768, 64
_TOKENIZERS = ("PreTrainedTokenizerBase", "AutoTokenizer")
_PROCESSORS = (
    *("ProcessorMixin", "ImageProcessingMixin", "FeatureExtractionMixin"),
    *("AutoProcessor", "AutoImageProcessor", "AutoFeatureExtractor"),
)
_FOR_THE_LOADER = re.compile(
    r"_\w+|(code_)?revision|subfolder|variant|cache_dir|\w+_download|local_files_only|(use_auth_)?token|proxies|"
    r"trust_remote_code|use_safetensors|ignore_mismatched_sizes|low_cpu_mem_usage|adapter_kwargs|"
    r"name_or_path"
)


class Hub:
    def __init__(self, load: Callable[[Any, str], None], report: Callable[[str], None]) -> None:
        """`load` gives a model the made-up weights of a checkpoint."""
        self._load, self._report = load, report

    def adapt(self, transformers: Any) -> None:
        loaders: dict[str, Callable[..., Any]] = {
            "PreTrainedConfig": self._config,
            "AutoConfig": self._config,
            "PreTrainedModel": self._model,
            **dict.fromkeys(_TOKENIZERS, partial(_stand_in, "tokenizer")),
            **dict.fromkeys(_PROCESSORS, partial(_stand_in, "processor")),
        }
        for name, loader in loaders.items():
            _replace_loader(getattr(transformers, name), loader)

    def _config(self, cls: Any, name: str, **options: Any) -> Any:
        wants_the_rest = options.pop("return_unused_kwargs", False)
        if name.endswith(".json"):
            with open(name, "rb") as file:
                config = cls(**json.load(file))
        else:
            config = self._made_up(cls, name, _checkpoint(name, options))
        fields = {key: item for key, item in options.items() if _is_field(config, key)}
        config.update(fields)
        rest = {key: item for key, item in options.items() if key not in fields}
        return (config, rest) if wants_the_rest else config

    def _made_up(self, cls: Any, name: str, checkpoint: str) -> Any:
        default = (cls if getattr(cls, "model_type", "") else _config_class_in(name))()
        # Two checkpoints may differ in any way, so their stand-ins must not compute the same.
        spread = zlib.crc32(checkpoint.encode())
        small = _small_sizes(default, spread)
        if not small:
            raise OSError(f"the config of `{name}` can't be downloaded")
        if "intermediate_size" in small and getattr(default, "hidden_size", 0) == _BASE_WIDTH:
            words = re.split(r"\W|_", PurePosixPath(name).name.lower())
            for width in filter(None, map(_WIDTHS.get, [] if "base" in words else words)):
                small |= {"hidden_size": width, "num_attention_heads": width // _HEAD_WIDTH}
        self._report(f"made up a config for `{name}`, which was not loaded")
        return type(default)(**small)

    def _model(self, cls: Any, name: str, *args: Any, config: Any = None, **options: Any) -> Any:
        checkpoint = _checkpoint(name, options)
        dtype = options.pop("dtype", None) or options.pop("torch_dtype", None)
        if config is None:
            config, options = self._config(
                cls.config_class, name, return_unused_kwargs=True, **options
            )
        if attention := options.pop("attn_implementation", None):
            config._attn_implementation = attention
        # The constructor raises for any option that is left, and that we therefore can't honour.
        rest = {key: item for key, item in options.items() if not _FOR_THE_LOADER.fullmatch(key)}
        model = cls(config, *args, **rest)
        self._load(model, checkpoint)
        # An Auto class has put it into the config.
        if (dtype := dtype or config.dtype) not in (None, "auto"):
            model.to(getattr(torch, str(dtype).removeprefix("torch.")))
        return model.eval()


def _small_sizes(default: Any, spread: int) -> dict[str, Any]:
    """Also for the configs that it holds, as for a text and a vision model."""
    sizes = {"vocab_size": 1024 + spread % 1021, "intermediate_size": 8 + spread % 61}
    own = {key: n for key, n in sizes.items() if type(getattr(default, key, None)) is int}
    held: dict[str, Any]
    held = {key: getattr(default, key, None) for key in getattr(default, "sub_configs", ())}
    smaller = {key: _small_sizes(config, spread) for key, config in held.items()}
    return own | {key: held[key].to_dict() | some for key, some in smaller.items() if some}


def _is_field(config: Any, name: str) -> bool:
    return hasattr(config, name) and not _FOR_THE_LOADER.fullmatch(name)


def _replace_loader(owner: Any, loader: Callable[..., Any]) -> None:
    def load(cls: Any, pretrained_model_name_or_path: Any, *args: Any, **options: Any) -> Any:
        return loader(cls, str(pretrained_model_name_or_path), *args, **options)

    reuse.patch_class(owner, "from_pretrained", classmethod(load))


def _stand_in(kind: str, cls: Any, name: str, *args: Any, **options: Any) -> Unavailable:
    """Many a model only keeps one, for its callers."""
    return Unavailable(kind, OSError(f"the {kind} of `{name}` can't be downloaded"))


def _checkpoint(name: str, options: dict[str, Any]) -> str:
    return "@".join([name, *(str(options[key]) for key in _FINDS_THE_CHECKPOINT if key in options)])


def _config_class_in(name: str) -> Any:
    """The one whose type of model the name mentions, as `roberta` in "klue/roberta-base"."""
    from transformers import CONFIG_MAPPING

    words = re.sub(r"[-_]", "", name.rstrip("/").rpartition("/")[2].lower())
    types = [known for known in CONFIG_MAPPING if re.sub(r"[-_]", "", known) in words]
    if not types:
        raise OSError(f"`{name}` can't be downloaded, and names no type of model")
    return CONFIG_MAPPING[max(types, key=len)]
