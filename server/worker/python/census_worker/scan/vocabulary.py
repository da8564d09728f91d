"""Which names a star import can't bring, told from a file's bytes so that it needn't be parsed."""

import re

from census_worker.scan.repository import Repository

_WORDS_ONLY = bytes(b if re.match(rb"\w", bytes([b])) else ord(" ") for b in range(256))
_STAR_IMPORT = re.compile(rb"import[\s\\]*\*")
_PLAIN_EXPORTS = re.compile(rb"""__all__ = \[\s*(?:["']\w+["']\s*(?:,\s*|(?=])))*+]\s*\n""")


class Vocabulary:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._own: dict[str, tuple[set[bytes], list[str]]] = {}
        self._reached: dict[str, set[bytes]] = {}

    def may_export(self, path: str, name: str) -> bool:
        """Whether the name is spelled in that file, or in one that its star imports may reach."""
        if path not in self._reached:
            words, found, waiting = set[bytes](), {path}, [path]
            while waiting:
                own, sources = self._read(waiting.pop())
                words |= own
                waiting += (source for source in sources if source not in found)
                found.update(sources)
            self._reached[path] = words
        return not name.isascii() or name.encode() in self._reached[path]

    def _read(self, path: str) -> tuple[set[bytes], list[str]]:
        """The words that may be its exports, and the files that it may take more from."""
        if path not in self._own:
            data = self._repository.data(path)
            listed, sources = _plain_exports(data), list[str]()
            if not listed and _STAR_IMPORT.search(data):
                for star in self._repository.module(path).binders.get("*", []):
                    sources += (p for s in star.stars for p in self._repository.candidates(path, s))
            self._own[path] = set((listed or data).translate(_WORDS_ONLY).split()), sources
        return self._own[path]


def _plain_exports(data: bytes) -> bytes | None:
    """The statement that sets `__all__` to a list of strings, if nothing else mentions it."""
    start = data.find(b"\n__all__") + 1
    found = _PLAIN_EXPORTS.match(data, start)
    if not found or data.count(b"__all__") > 1:
        return None
    is_quoted = any(data.count(quotes, 0, start) % 2 for quotes in (b'"""', b"'''"))
    return None if is_quoted else found[0]
