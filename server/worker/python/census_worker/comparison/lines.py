"""Records which submitted lines run, on any thread. Each line costs one callback per `take`."""

import sys
from collections import defaultdict
from types import CodeType

from census_worker import reuse
from census_worker.load.program import ROOT

# Python reserves 0, 1, 2 and 5 for debuggers, coverage, profilers and optimisers.
_TOOL = 4
_ran: defaultdict[str, set[int]] = defaultdict(set)


def start() -> None:
    """Forgets what has run. The recording lasts until the job is over."""
    if sys.monitoring.get_tool(_TOOL) is None:
        sys.monitoring.use_tool_id(_TOOL, "census")
        sys.monitoring.register_callback(_TOOL, sys.monitoring.events.LINE, _on_line)
        sys.monitoring.set_events(_TOOL, sys.monitoring.events.LINE)
        reuse.undo.callback(_stop)
    take()


def take() -> dict[str, list[int]]:
    """By path, the lines that ran since `start` or the last `take`."""
    ran = {name.removeprefix(ROOT): sorted(lines) for name, lines in sorted(_ran.items())}
    _ran.clear()
    sys.monitoring.restart_events()
    return ran


def _on_line(code: CodeType, line: int) -> object:
    if code.co_filename.startswith(ROOT):
        _ran[code.co_filename].add(line)
    return sys.monitoring.DISABLE


def _stop() -> None:
    sys.monitoring.set_events(_TOOL, 0)
    sys.monitoring.register_callback(_TOOL, sys.monitoring.events.LINE, None)
    sys.monitoring.free_tool_id(_TOOL)
    _ran.clear()
