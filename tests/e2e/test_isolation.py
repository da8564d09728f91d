"""Every outcome, and what a job can't see or do."""

import socket
from pathlib import Path

import pytest

from harness import Server, code, layer


@pytest.mark.parametrize(
    ("forward", "outcome", "said"),
    [
        ("print('x' * 5_000_000)\nreturn x", "COMPARED", ""),
        ("return 'text'", "UNDIGESTED", "str"),
        ("raise SystemExit(4)", "RAISED", "SystemExit"),
        ("return input()", "RAISED", "EOFError"),
        ("raise ValueError('\\ud800\\x1b')", "RAISED", "ValueError"),
        ("import lab_only\nreturn lab_only.mix(x)", "MISSING_DEPENDENCY", "lab_only"),
        ("return torch.ones(1 << 30)", "OUT_OF_MEMORY", "allocate"),
        ("return bytearray(3 << 30)", "OUT_OF_MEMORY", "MemoryError"),
        ("import ctypes\nctypes.string_at(0)", "CRASHED", "SIGSEGV"),
        ("import os\nprint('last words')\nos._exit(0)", "CRASHED", "last words"),
        ("import os\nos.write(3, b'\\xff' * 64)\nreturn x", "CRASHED", "too large"),
        ("return x +", "INVALID_ARTIFACT", "SyntaxError"),
    ],
)
def test_outcome(server, forward, outcome, said):
    member = server.one(layer(forward))
    assert member["outcome"] == f"OUTCOME_{outcome}"
    assert said in str(member.get("failure", ""))


def test_a_timeout_names_its_stage(server):
    member = server.one(layer("return x", init="while True:\n    pass"), "Layer", "--timeout=2")
    assert (member["outcome"], member["failure"]["stage"]) == (
        "OUTCOME_TIMED_OUT",
        "STAGE_CONSTRUCT",
    )


def test_without_an_array_argument_it_is_fixture_only(server):
    member = server.one(
        code("def table(max_len, dim):\n    return torch.ones(max_len, dim)"), "table"
    )
    assert (member["outcome"], member["output"]["shape"]) == ("OUTCOME_FIXTURE_ONLY", [64, 8])


def test_a_crash_in_one_probe_costs_only_that_probe(server):
    member = server.one(layer("import os\nif x.shape[1] == 33:\n    os.abort()\nreturn x.mul_(2)"))
    assert member["outcome"] == "OUTCOME_COMPARED" and "'long'" in member["no_family_reason"]
    assert {"large", "width_21"} <= {probe["name"] for probe in member["probes"]}
    assert member["findings"][0]["kind"] == "FINDING_KIND_MUTATES_INPUT"
    extra = server.one(layer("import os\nif x.shape[-1] == 21:\n    os.abort()\nreturn x * 2"))
    assert extra["family"] == server.one(layer("return x + x"))["family"]


def test_a_job_sees_nothing_of_the_server_or_of_another_job(tmp_path):
    leaves = "open('left', 'w').close()\ntorch.left = 1\nreturn x"
    looks = """
        import os
        assert not hasattr(torch, 'left') and not os.listdir('.') and 'SECRET' not in os.environ
        assert len(os.listdir('/proc/self/fd')) == 5  # the standard three, its socket, this listing
        return x
    """
    with Server(tmp_path / "server", "--workers", 1, environment={"SECRET": "1"}) as server:
        assert server.one(layer(leaves))["outcome"] == "OUTCOME_COMPARED"
        assert server.one(layer(looks))["outcome"] == "OUTCOME_COMPARED"


def test_a_job_cannot_reach_files_sockets_or_programs(server, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        attempts = [
            f"open({str(server.folder / 'data/census.db')!r}, 'rb')",
            f"open({str(tmp_path / 'written')!r}, 'w')",
            f"import socket\nsocket.socket().connect({listener.getsockname()})",
            "import os\nos.fork()",
        ]
        found = server.examine(
            {f"{i}.py": layer(f"{text}\nreturn x") for i, text in enumerate(attempts)}
        )
    assert [member["failure"]["exception"] for member in found.values()] == ["PermissionError"] * 4
    assert not (tmp_path / "written").exists()


def test_jobs_leave_no_files_behind(server):
    pid = server.one(layer("import os\nreturn x * 0 + os.getpid()"))["output"]["values"][0]
    assert not list(Path("/dev/shm").glob(f"__KMP_REGISTERED_LIB_{pid}_*"))
