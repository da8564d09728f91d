"""The frameworks that the worker has for code whose user has none.

They are installed beside its libraries, but are found as a user's packages are, and after those.
So a user's version wins, and no library takes one for an optional package of its own.
"""

import sys
import sysconfig
from importlib import machinery
from pathlib import Path
from types import ModuleType

SITE = Path(sysconfig.get_path("purelib"))
_NAMES = {
    *("lightning", "lightning_fabric", "lightning_utilities", "pytorch_lightning", "torchmetrics"),
    *("accelerate", "monai", "peft", "pywt", "torch_geometric"),
    *("kornia", "segmentation_models_pytorch", "efficientnet_pytorch", "pretrainedmodels", "munch"),
    *("addict", "easydict", "ml_collections", "absl", "omegaconf", "antlr4", "yacs"),
}
DISTRIBUTIONS = {*_NAMES, "pywavelets", "absl_py", "antlr4_python3_runtime"}


def folders() -> list[Path]:
    return [SITE / name for name in sorted(_NAMES) if (SITE / name).is_dir()]


def take_off_the_path() -> None:
    sys.path_importer_cache[str(SITE)] = _WithoutSpares(
        str(SITE),
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    )


class _WithoutSpares(machinery.FileFinder):
    def find_spec(self, name: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
        return None if name in _NAMES else super().find_spec(name, target)
