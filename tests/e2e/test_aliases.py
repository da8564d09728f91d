"""One census takes several spellings of a name."""

import json

import grpc
import pytest
from census.v1 import service_pb2 as api
from census.v1 import submission_pb2

from harness import code, layer, members_of, passed, refusal


def named(name, factor=2):
    return layer(f"return x * {factor}").replace("Layer", name)


def symbols(census):
    return {source["symbol"] for member in members_of(census) for source in member["sources"]}


def submit(server, files, *flags):
    done = server.client("submit", server.checkout(files), "--format=json", *flags)
    return json.loads(done.stdout)


def test_spellings_and_patterns_enter_one_census(server):
    files = {f"m{i}.py": named(name) for i, name in enumerate(["RmsNorm", "LlamaRMSNorm", "Other"])}
    files["plain.py"] = code("class ConfigOfRMSNorm:\n    pass")
    files["census.toml"] = "[[implementation]]\nsymbol = 'LlamaRMSNorm'\ninit.dim = 24\n"
    flags = ["--alias=RmsNorm", "--name=RMSNorm", "--alias=*RMSNorm", "--alias=NotThere"]
    census = submit(server, files, *flags)
    assert census["name"] == "RMSNorm" and symbols(census) == {"RmsNorm", "LlamaRMSNorm"}
    assert {"dim": "24"} in map(passed, members_of(census))
    assert "m1.py:5 as LlamaRMSNorm" in server.client("show", "RMSNorm").stdout
    server.client("admin", "rerun", "RMSNorm")
    assert "LlamaRMSNorm" not in server.client("list").stdout


def test_a_name_and_a_declared_census_win_over_an_alias(server):
    files = {f"{name}.py": named(name) for name in ("Gate", "TopGate", "SoftGate", "HardGate")}
    files["census.toml"] = "[[implementation]]\nsymbol = 'HardGate'\ncensus = 'Switch'\n"
    censuses = submit(server, files, "--name=TopGate", "--alias=Gate=*Gate")["censuses"]
    assert {census["name"]: symbols(census) for census in censuses} == {
        "Gate": {"Gate", "SoftGate"},
        "TopGate": {"TopGate"},
        "Switch": {"HardGate"},
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--name=A", "--name=B", "--alias=*Block"], "say which census the alias '*Block' is for"),
        (["--name=A", "--alias=Block?"], "may hold only letters, digits, '_' and '*'"),
        (["--name=A", "--alias=*Missing"], "no class or function is named 'A'"),
    ],
)
def test_a_bad_alias_is_explained(server, flags, message):
    root = server.checkout({"m.py": named("Block")})
    assert message in server.client("submit", root, *flags, status=2).stderr


def test_the_api_takes_aliases_without_names(server):
    request = server.request({"m.py": named("WideBlock")})
    search = api.FindImplementationsRequest(repository=request.repositories[0])
    search.aliases.append(submission_pb2.Alias(pattern="W*k", census="Block"))
    [found] = server.stub.FindImplementations(search).implementations
    assert (found.declaration.symbol, found.declaration.census) == ("WideBlock", "Block")
    search.aliases[0].census = ""
    error = refusal(server.stub.FindImplementations, search)
    assert error.code() == grpc.StatusCode.INVALID_ARGUMENT
