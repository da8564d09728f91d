"""What the other version lacks, and how closely each name in the code bears on that.

Names are followed by their spelling alone. That is enough to decide what to try first.
"""

import ast
import copy
import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from census_worker.comparison.arms import walk
from census_worker.comparison.probes import Probe
from census_worker.comparison.statements import Statement, word_of

_NEAR, _FAR = 2, 12
# A name with more sources, such as `x`, depends on nearly everything.
_FEW_SOURCES = 6


class Focus:
    def __init__(self, statements: list[Statement], known: Collection[str]) -> None:
        """`known` has the keys of the other version's statements, if there is one."""
        self.known = frozenset(known)
        self.changed = [s for s in statements if known and s.key not in self.known]
        self.changed = [statement for statement in self.changed if not statement.is_inert]
        self._flows = _Flows(statements)
        self._distances = self._flows.distances(self.changed) if self.changed else {}

    def on(self, statement: Statement) -> "Focus":
        """As if only this had changed."""
        other = copy.copy(self)
        other.changed, other._distances = [statement], self._flows.distances([statement])
        return other

    def distance(self, names: Iterable[str]) -> int:
        """From the nearest of them. 0 means that a changed statement, or a test around it, has it."""
        return min((self._distances.get(name, _FAR) for name in names), default=_FAR)

    def distance_of(self, probe: Probe) -> int:
        """From the arguments that it sets, and the methods that it calls."""
        return self.distance((*probe.names, *(call.method for call in probe.calls)))

    def may_bear_on(self, names: Iterable[str]) -> bool:
        """With no other version, anything may."""
        return not self.known or self.distance(names) <= _NEAR

    def is_named(self, names: Iterable[str]) -> bool:
        """By a changed statement, or by a test around one."""
        return self.distance(names) == 0

    def is_near(self, probe: Probe) -> bool:
        return self.distance_of(probe) <= _NEAR


class _Flows:
    def __init__(self, statements: list[Statement]) -> None:
        # By name: the words that each value given to it depends on, and the statements that have it.
        self._sources: dict[str, list[set[str]]] = defaultdict(list)
        self._users: dict[str, list[Statement]] = defaultdict(list)
        for statement in (s for s in statements if not (s.is_inert or s.arm)):
            for name, words in _given_by(statement):
                self._sources[name].append(words)
            for word in statement.words:
                self._users[word].append(statement)

    def distances(self, start: list[Statement]) -> dict[str, int]:
        waiting = [(0, word) for s in start for word in (*s.words, *_gates(s), s.function)]
        # What decides whether its function is called, or whether what it stores is read.
        for name in {n for s in start for n in (s.function, s.owner, *_stored_by(s))}:
            few = self._users[name] if len(self._users[name]) <= _FEW_SOURCES else []
            waiting += ((1, word) for user in few for word in (*_gates(user), user.function))
            waiting += ((2, word) for user in few for word in user.words)
        heapq.heapify(waiting)
        found: dict[str, int] = {}
        while waiting:
            distance, name = heapq.heappop(waiting)
            if name not in found and distance < _FAR:
                found[name] = distance
                step = 1 if len(self._sources[name]) <= _FEW_SOURCES else 4
                for word in set().union(*self._sources[name]):
                    heapq.heappush(waiting, (distance + step, word))
        return found


def _gates(statement: Statement) -> set[str]:
    """The words of the tests and loops around it."""
    return {word for outer in statement.ancestors() for word in outer.words}


def _stored_by(statement: Statement) -> Iterator[str]:
    attributes = (node for node in statement.nodes if type(node) is ast.Attribute)
    return (node.attr for node in attributes if type(node.ctx) is ast.Store)


def _given_by(statement: Statement) -> Iterator[tuple[str, set[str]]]:
    """Each name that it assigns or passes something as, with the words that this depends on."""
    for node in statement.nodes:
        if type(node) is ast.keyword and node.arg and word_of(node.value) != node.arg:
            yield node.arg, set(filter(None, map(word_of, walk([node.value]))))
        elif type(getattr(node, "ctx", None)) is ast.Store and word_of(node):
            yield word_of(node), statement.words | _gates(statement)
