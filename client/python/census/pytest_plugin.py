"""Makes a test of each implementation in a census.lock. One `census check` serves them all."""

import os
import sys
import tempfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pytest

from .errors import CensusError
from .program import run_client

if sys.version_info >= (3, 11):
    import tomllib
else:
    # pytest depends on it there.
    import tomli as tomllib

# The test for the entries that the lock doesn't have.
_THE_REST = "census.toml"


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> "Lock | None":
    # `census capture -- pytest` is for the user's own tests.
    if file_path.name == "census.lock" and "CENSUS_CAPTURE_RECORDS" not in os.environ:
        return Lock.from_parent(parent, path=file_path)
    return None


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "census: holds an implementation to census.lock")


class Lock(pytest.File):
    def collect(self) -> Iterator["Gated"]:
        for name in [*self.names, _THE_REST]:
            test = Gated.from_parent(self, name=name)
            test.add_marker("census")
            yield test

    @cached_property
    def names(self) -> list[str]:
        try:
            entries = tomllib.loads(self.path.read_text("utf-8-sig")).get("implementation", [])
            labels = (f"#{entry['label']}" if "label" in entry else "" for entry in entries)
            return [f"{e['path']}:{e['symbol']}{n}" for e, n in zip(entries, labels, strict=True)]
        except (ValueError, KeyError, TypeError):
            # The check will say what is wrong with it.
            return []

    @cached_property
    def failures(self) -> dict[str, str] | CensusError:
        """By implementation, what has changed."""
        with tempfile.TemporaryDirectory(prefix="census-") as folder:
            report = Path(folder, "junit.xml")
            try:
                run_client("check", "--junit", report, folder=self.path.parent)
            except CensusError as error:
                return error
            cases = list(ElementTree.parse(report).iter("testcase"))
        return {
            case.attrib["name"]: "".join(failure.itertext())
            for case in cases
            for failure in case.iter("failure")
        }


class Gated(pytest.Item):
    parent: Lock

    def runtest(self) -> None:
        failures = self.parent.failures
        if isinstance(failures, CensusError):
            pytest.fail(f"census check: {failures}", pytrace=False)
        own = [
            f"{name}\n{text}"
            for name, text in failures.items()
            if self.name == (name if name in self.parent.names else _THE_REST)
        ]
        if own:
            advice = "If this is intended, run `census check --update` and commit census.lock."
            pytest.fail("\n".join([*own, advice]), pytrace=False)

    def reportinfo(self) -> tuple[Path, Any, str]:
        # pytest would take the dots of a bare name for those between a class and its method.
        return self.path, None, f"{self.name} (census)"
