"""What the job's kernels have done."""

from collections.abc import Callable
from dataclasses import dataclass, field

from census_worker.host import Json


class NeedsGpu(NotImplementedError):
    """A kernel does what the interpreter can't."""


@dataclass
class Log:
    # In the order of their first launch.
    names: dict[str, None] = field(default_factory=dict)
    launches: int = 0
    # The job takes the probes of a comparison.
    is_compared: bool = False
    # The code has been told that it has a GPU.
    has_stand_in: bool = False
    # Whether the interpreter is in a kernel right now.
    is_running: bool = False
    # Is called for each operation of the language, and may end the kernel by raising.
    on_step: Callable[[], None] | None = None
    # The lengths of `tl.arange`, and the numbers that an autotuner might have chosen.
    blocks: set[int] = field(default_factory=set)
    # By the address of a storage, the line that last wrote to it, while someone wants to know.
    stores: dict[int, Json] | None = None
    # A sentence about the first read outside a tensor.
    stray_read: str = ""
    # As in Showing, since they were last taken.
    events: Json = field(default_factory=dict)


log = Log()


def reset() -> None:
    vars(log).update(vars(Log()))


def watch() -> None:
    log.is_compared, log.events = True, {}


def count_launches() -> int:
    return log.launches


def take_events() -> Json:
    events, log.events = log.events, {}
    return events
