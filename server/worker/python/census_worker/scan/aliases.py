"""Other spellings of a census's name."""

import re
from fnmatch import fnmatchcase

from census_worker.host import Json


class Aliases:
    def __init__(self, request: Json) -> None:
        self._names = set(request["names"])
        self._aliases: list[Json] = request["aliases"]
        patterns = [alias["pattern"] for alias in self._aliases]
        # Those without a star, which are looked for as names are.
        self.spellings = [pattern for pattern in patterns if "*" not in pattern]
        self._starred = [pattern for pattern in patterns if "*" in pattern]

    def __bool__(self) -> bool:
        return bool(self._aliases)

    def census_of(self, symbol: str) -> str:
        if symbol in self._names:
            return symbol
        matching = (a["census"] for a in self._aliases if fnmatchcase(symbol, a["pattern"]))
        return next(matching, symbol)

    def has_pattern_for(self, symbol: str) -> bool:
        return any(fnmatchcase(symbol, pattern) for pattern in self._starred)

    def may_match_in(self, data: bytes) -> bool:
        """A quick look that saves parsing most files."""
        if not self._starred:
            return False
        defined = re.findall(r"(?:class|def)[\s\\]+(?=(\w+))", data.decode(errors="replace"))
        return any(map(self.has_pattern_for, defined))
