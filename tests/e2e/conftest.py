import os

import pytest

from browser import open_browser
from harness import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), "--workers", 2) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with open_browser() as running:
        yield running


@pytest.fixture(autouse=True)
def clean_surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kept = ("BIN", "CACHE", "DEVICE", "ENVIRONMENT", "MICROMAMBA_", "PRESET", "SEED", "TEST_")
    for name in list(os.environ):
        is_setting = name.startswith("CENSUS_") and not name.removeprefix("CENSUS_").startswith(
            kept
        )
        if is_setting or name in (
            "GITHUB_ACTIONS",
            "GITHUB_WORKSPACE",
            "VIRTUAL_ENV",
            "CONDA_PREFIX",
        ):
            monkeypatch.delenv(name)
