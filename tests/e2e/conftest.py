import pytest

from harness import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), "--workers", 2) as running:
        yield running


@pytest.fixture(autouse=True)
def clean_surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (
        "CENSUS_SERVER",
        "CENSUS_TOKEN",
        "CENSUS_DEADLINE",
        "CENSUS_CA",
        "CENSUS_CERT",
        "CENSUS_KEY",
        "CENSUS_TLS",
        "CENSUS_PLAINTEXT",
        "CENSUS_ALLOW_UNSANDBOXED",
        "GITHUB_ACTIONS",
        "GITHUB_WORKSPACE",
    ):
        monkeypatch.delenv(name, raising=False)
