"""Every outcome, and what one costs."""

import pytest

from harness import code, layer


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
    assert {"large", "other_sizes"} <= {probe["name"] for probe in member["probes"]}
    assert member["findings"][0]["kind"] == "FINDING_KIND_MUTATES_INPUT"
    extra = server.one(layer("import os\nif x.shape[-1] == 21:\n    os.abort()\nreturn x * 2"))
    assert extra["family"] == server.one(layer("return x + x"))["family"]
