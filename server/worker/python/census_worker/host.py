"""What the C++ side of a job offers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

# A protobuf message in its JSON form.
type Json = dict[str, Any]


@dataclass(frozen=True)
class Host:
    read_file: Callable[[str], bytes]
    send: Callable[[Json], None]
    shared_input: Callable[[Sequence[int], str], torch.Tensor]
    # As Device::Current.
    device: Callable[[], str]

    def silent(self) -> "Host":
        """For other attempts than the job's own, whose arguments it would report at a limit."""
        return replace(self, send=lambda message: None)
