"""`diff` and `assert_same`. The comparison itself is the server's."""

import json
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from .errors import CensusError
from .program import run_client

# A class, a function, a built module, or what `census diff` takes: "FILE:SYMBOL" and so on.
Side: TypeAlias = Callable[..., object] | str | os.PathLike[str]

# The server computes in float64, where a table that was computed in float32 is this far off.
_ROUNDED_CONSTANTS = 1e-5


@dataclass(frozen=True)
class Diff:
    """A verdict. It is true only if the two sides are the same."""

    # As the report's first line has it: "the same", "different", "the same except on masks".
    summary: str
    same: bool
    # What `census diff` prints.
    report: str = field(repr=False)
    # The message Diff of diff.proto, as JSON with the proto's own field names.
    details: dict[str, Any] = field(repr=False)

    def __bool__(self) -> bool:
        return self.same

    def __str__(self) -> str:
        return self.report


def diff(
    a: Side,
    b: Side,
    *,
    init: Mapping[str, object] | None = None,
    args: Sequence[object] = (),
    kwargs: Mapping[str, object] | None = None,
    tolerance: float | None = None,
    timeout: float | None = None,
    server: str | None = None,
) -> Diff:
    """Compares what two implementations compute when they have the same weights.

    `init` has arguments for the constructor of each side that is a class. `args` and `kwargs` are
    those of an example call, in which a tensor gives only its shape and its dtype. The server fits
    what is missing. Raises CensusError if a side can't be sent, or if there is no server.
    """
    if not isinstance(args, tuple | list):
        raise CensusError(f"`args` must be a tuple, such as (x,), and not a {type(args).__name__}")
    if init and not (isinstance(a, type) or isinstance(b, type)):
        raise CensusError("`init` is for a class, and neither side is one")
    if (args or kwargs) and not (callable(a) or callable(b)):
        raise CensusError("for two sides that are given by name, declare the call in census.toml")
    with tempfile.TemporaryDirectory(prefix="census-") as temporary:
        folder = Path(temporary).resolve()
        words: list[str] = []
        origins: dict[Path, str] = {}
        is_rounded = False
        for label, side in (("a", a), ("b", b)):
            if isinstance(side, str | os.PathLike):
                words.append(os.fspath(side))
                continue
            # Only live objects need torch.
            from .sides import write_side

            written = write_side(side, folder / label, init or {}, args, kwargs or {})
            words.append(written.candidate)
            origins |= written.origins
            is_rounded |= written.has_rounded_constants
        if tolerance is None and is_rounded:
            tolerance = _ROUNDED_CONSTANTS
        given = {"tolerance": tolerance, "timeout": timeout, "server": server}
        flags = [f"--{name}={value}" for name, value in given.items() if value is not None]
        done = run_client("diff", *flags, "--json", folder / "diff.json", "--", *words)
        details = _at_origins(json.loads((folder / "diff.json").read_bytes()), origins)
    return Diff(
        details["summary"], done.returncode == 0, _at_origins(done.stdout, origins), details
    )


def assert_same(
    a: Side,
    b: Side,
    *,
    init: Mapping[str, object] | None = None,
    args: Sequence[object] = (),
    kwargs: Mapping[str, object] | None = None,
    tolerance: float | None = None,
    timeout: float | None = None,
    server: str | None = None,
) -> None:
    """As `diff`, but raises AssertionError with the report for any verdict but "the same"."""
    __tracebackhide__ = True
    verdict = diff(
        a,
        b,
        init=init,
        args=args,
        kwargs=kwargs,
        tolerance=tolerance,
        timeout=timeout,
        server=server,
    )
    if not verdict.same:
        raise AssertionError(verdict.report)


def _at_origins(value: Any, origins: Mapping[Path, str]) -> Any:
    """With the user's own files in place of their copies."""
    if isinstance(value, dict):
        return {key: _at_origins(item, origins) for key, item in value.items()}
    if isinstance(value, list):
        return [_at_origins(item, origins) for item in value]
    if isinstance(value, str) and "census-" in value:
        for copy, origin in origins.items():
            value = value.replace(str(copy), origin).replace(os.path.relpath(copy), origin)
    return value
