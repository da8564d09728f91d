"""Stands in for `from_pretrained` of transformers, whose configs come with their checkpoints.

The model keeps its default width, which the code around it counts on, and gets few layers.
"""

import re
import sys
import zlib
from collections.abc import Callable
from typing import Any

from census_worker import reuse
from census_worker.load.unavailable import Unavailable

_LAYERS = 2
_FINDS_THE_CHECKPOINT = ("revision", "subfolder", "variant")


class Hub:
    def __init__(self, load: Callable[[Any, str], None], report: Callable[[str], None]) -> None:
        """`load` gives a model the made-up weights of a checkpoint."""
        self._load, self._report = load, report

    def adapters(self) -> dict[str, Callable[[Any], None]]:
        """By the name of the module that each is for."""
        models = _replacing("PreTrainedModel", self._model)
        return {
            f"transformers.{module}": adapter
            for module, adapter in {
                "configuration_utils": _replacing("PreTrainedConfig", self._config),
                "models.auto.configuration_auto": _replacing("AutoConfig", self._config),
                "modeling_utils": models,
                # It imports the model's class only when it is asked for one.
                "models.auto.auto_factory": models,
                "tokenization_utils_base": _replacing("PreTrainedTokenizerBase", _tokenizer),
                "models.auto.tokenization_auto": _replacing("AutoTokenizer", _tokenizer),
            }.items()
        }

    def _config(self, cls: Any, name: str, **options: Any) -> Any:
        default = (cls if getattr(cls, "model_type", "") else _config_class_in(name))()
        # Two checkpoints may differ in any way, so their stand-ins must not compute the same.
        spread = zlib.crc32(_checkpoint(name, options).encode())
        small = {
            "num_hidden_layers": _LAYERS,
            "vocab_size": 1024 + spread % 1021,
            "intermediate_size": 64 + spread % 251,
        }
        fields = {
            key: value for key, value in small.items() if type(getattr(default, key, None)) is int
        }
        if not fields.keys() - {"num_hidden_layers"}:
            raise OSError(f"the config of `{name}` can't be downloaded")
        self._report(f"made up a small config for `{name}`, which was not loaded")
        fields |= {key: value for key, value in options.items() if hasattr(default, key)}
        config = type(default)(**fields)
        return (config, {}) if options.get("return_unused_kwargs") else config

    def _model(self, cls: Any, name: str, *args: Any, config: Any = None, **options: Any) -> Any:
        config = config or self._config(cls.config_class, name, **options)
        model = cls(config, *args)
        self._load(model, _checkpoint(name, options))
        return model.eval()


def _replacing(class_name: str, loader: Callable[..., Any]) -> Callable[[Any], None]:
    def load(cls: Any, pretrained_model_name_or_path: Any, *args: Any, **options: Any) -> Any:
        return loader(cls, str(pretrained_model_name_or_path), *args, **options)

    def adapt(module: Any) -> None:
        owner = getattr(sys.modules["transformers"], class_name)
        reuse.undo.callback(setattr, owner, "from_pretrained", vars(owner)["from_pretrained"])
        owner.from_pretrained = classmethod(load)

    return adapt


def _tokenizer(cls: Any, name: str, *args: Any, **options: Any) -> Unavailable:
    """Many a model only keeps one, for its callers."""
    return Unavailable("tokenizer", OSError(f"the tokenizer of `{name}` can't be downloaded"))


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
