"""Records which submitted lines and arms run, on any thread.

Each line costs one callback per `take`, and so does each instruction of a function with arms.
"""

import ast
import contextlib
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import CodeType

from census_worker import reuse
from census_worker.comparison.arms import arms_of, header_of, walk
from census_worker.load.program import compiled_text
from census_worker.submitted import ROOT

type _Place = tuple[int, int]
# The start and end of an arm, and its number.
type _Arm = tuple[_Place, _Place, int]

# Python reserves 0, 1, 2 and 5 for debuggers, coverage, profilers and optimisers.
_TOOL = 4
_EVENTS = sys.monitoring.events
# These have code of their own, but share the lines of the code around them.
_INLINE = ("<lambda>", "<genexpr>")
_jump_callbacks: list[Callable[[], None]] = []
_ran: defaultdict[str, set[int]] = defaultdict(set)
# By its id, each code that has run, and the arms that the instruction at each offset is in.
_codes: dict[int, tuple[CodeType, dict[int, list[int]]]] = {}
_silenced: dict[int, CodeType] = {}


def start() -> None:
    """Forgets what has run. The recording lasts until the job is over."""
    if sys.monitoring.get_tool(_TOOL) is None:
        sys.monitoring.use_tool_id(_TOOL, "census")
        for event, callback in _CALLBACKS.items():
            sys.monitoring.register_callback(_TOOL, event, callback)
        sys.monitoring.set_events(_TOOL, _EVENTS.PY_START)
        reuse.undo.callback(_stop)
    take()


def so_far() -> frozenset[tuple[str, int]]:
    """Each with its path, the lines and arms that ran since `start` or the last `take`."""
    return frozenset((name.removeprefix(ROOT), n) for name, lines in _ran.items() for n in lines)


def take() -> dict[str, list[int]]:
    """The same by path, and forgets them."""
    ran = {name.removeprefix(ROOT): sorted(lines) for name, lines in sorted(_ran.items())}
    _ran.clear()
    # To restart all events would have Python prepare every function of torch's anew.
    while _silenced:
        code = _silenced.popitem()[1]
        events = sys.monitoring.get_local_events(_TOOL, code)
        sys.monitoring.set_local_events(_TOOL, code, 0)
        sys.monitoring.set_local_events(_TOOL, code, events)
    return ran


@contextlib.contextmanager
def on_jumps(callback: Callable[[], None]) -> Iterator[None]:
    """Calls it for each turn of a loop in submitted code."""
    _jump_callbacks.append(callback)
    try:
        yield
    finally:
        _jump_callbacks.pop()


def _on_jump(code: CodeType, source: int, destination: int) -> object:
    if not _jump_callbacks:
        return _silence(code)
    _jump_callbacks[-1]()
    return None


def _on_line(code: CodeType, line: int) -> object:
    _ran[code.co_filename].add(line)
    return _silence(code)


def _on_start(code: CodeType, offset: int) -> object:
    if code.co_filename.startswith(ROOT) and id(code) not in _codes:
        arms = _arms_by_offset(code)
        _codes[id(code)] = code, arms
        events = _EVENTS.LINE | _EVENTS.JUMP | (_EVENTS.INSTRUCTION if arms else 0)
        sys.monitoring.set_local_events(_TOOL, code, events)
    return sys.monitoring.DISABLE


def _on_instruction(code: CodeType, offset: int) -> object:
    if id(code) in _codes and (arms := _codes[id(code)][1].get(offset)):
        _ran[code.co_filename].update(arms)
    return _silence(code)


def _silence(code: CodeType) -> object:
    """Until the next `take`."""
    _silenced[id(code)] = code
    return sys.monitoring.DISABLE


_CALLBACKS: dict[int, Callable[..., object]] = {
    _EVENTS.LINE: _on_line,
    _EVENTS.JUMP: _on_jump,
    _EVENTS.PY_START: _on_start,
    _EVENTS.INSTRUCTION: _on_instruction,
}


def _arms_by_offset(code: CodeType) -> dict[int, list[int]]:
    found = defaultdict(list)
    arms = _arms_in(compiled_text(code.co_filename, code.co_firstlineno))
    spans = list(_spans(code)) if arms else []
    inner = [span for nested in _nested(code) for span in _spans(nested)] if arms else []
    by_line = defaultdict(list)
    for span in spans:
        by_line[span[1][0]].append(span)
    for start, end, number in [arm for arm in arms if arm[0][0] in by_line]:
        near = [span for line in range(start[0], end[0] + 1) for span in by_line.get(line, ())]
        offsets = [offset for offset, first, last in near if start <= first and last <= end]
        is_elsewhere = code.co_name in _INLINE or any(start <= a and b <= end for _, a, b in inner)
        if not (offsets or is_elsewhere):
            # What the compiler folds away can only be said to run with its line.
            offsets = [offset for offset, _, _ in by_line[start[0]]]
        for offset in offsets:
            found[offset].append(number)
    return found


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType) and constant.co_name in _INLINE:
            yield from (constant, *_nested(constant))


def _spans(code: CodeType) -> Iterator[tuple[int, _Place, _Place]]:
    for index, (line, last_line, column, end_column) in enumerate(code.co_positions()):
        if line and last_line and column is not None and end_column:
            yield 2 * index, (line, column), (last_line, end_column)


@lru_cache(maxsize=256)
def _arms_in(text: str) -> list[_Arm]:
    statements = (
        n
        for n in walk([ast.parse(text)])
        if isinstance(n, ast.stmt | ast.ExceptHandler | ast.match_case)
    )
    return [
        ((arm.lineno, arm.col_offset), (arm.end_lineno or 0, arm.end_col_offset or 0), number)
        for statement in statements
        for arm, number in arms_of(statement, walk(header_of(statement))).items()
    ]


def _stop() -> None:
    sys.monitoring.set_events(_TOOL, 0)
    for code, _ in _codes.values():
        sys.monitoring.set_local_events(_TOOL, code, 0)
    for event in _CALLBACKS:
        sys.monitoring.register_callback(_TOOL, event, None)
    sys.monitoring.free_tool_id(_TOOL)
    _ran.clear()
    _codes.clear()
    _silenced.clear()
    _arms_in.cache_clear()
