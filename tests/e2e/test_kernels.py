"""Triton kernels against their references, in the interpreter or, under CENSUS_TEST_GPU, compiled."""

import json
import os
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import pytest
import torch

from archives import build, exported
from attention import changed
from harness import Server, census, code, fit_of, kinds, layer, write
from kernels import (
    ASSEMBLY,
    DROPOUT,
    GELU,
    LANGUAGE,
    LINEAR,
    MATMUL,
    NORM,
    NORM_AS_OPERATOR,
    PLAIN_DROPOUT,
    PLAIN_GELU,
    PLAIN_LINEAR,
    PLAIN_MATMUL,
    PLAIN_NORM,
    PLAIN_PRODUCT,
    PLAIN_SHARES,
    PRODUCT,
    RACING_SHARES,
)
from project import aspects, check, commit

UNMASKED = changed(GELU, "(1 + inner(x)), mask=at < count)", "(1 + inner(x)))")
UNWRITTEN = changed(
    GELU,
    "* tl.load(dy_at + at, mask=at < size), mask=at < size)",
    "* tl.load(dy_at + at, mask=at < size), mask=at < size - 1)",
)
WRONG_SLOPE = changed(GELU, "3 * 0.044715", "2 * 0.044715")
# By name: the reference, the kernel, and what the report must say.
PAIRS = {
    "a norm": (PLAIN_NORM, NORM, "only the forward pass was compared"),
    "constants of float32": (PLAIN_GELU, GELU, "times the error that float32 itself gives"),
    "shapes that torch refuses": (PLAIN_PRODUCT, PRODUCT, "suit only one side: unequal lengths"),
    "a stray read": (
        PLAIN_GELU,
        changed(GELU, "tl.load(x_at + at, mask=at < count)", "tl.load(x_at + at)"),
        "reads outside `x_at`",
    ),
    "other weights": (PLAIN_LINEAR, LINEAR, "These weights correspond"),
    "a custom operator": (PLAIN_NORM, NORM_AS_OPERATOR, "went up to width 8195"),
    "a fit each": (PLAIN_MATMUL, MATMUL, "went up to axes of"),
    "random numbers": (PLAIN_DROPOUT, DROPOUT, "launches 1 Triton kernel: drop"),
}
FAULTS = {
    "a misplaced epsilon": (
        PLAIN_NORM,
        changed(
            NORM,
            "tl.rsqrt(squares.sum(0) / width + eps)",
            "1 / (tl.sqrt(squares.sum(0) / width) + eps)",
        ),
        "small",
    ),
    "a second block": (
        PLAIN_NORM,
        changed(NORM, "squares += x * x", "squares = x * x"),
        "init(dim=512)",
    ),
    "strides": (PLAIN_NORM, changed(NORM, "x = x.contiguous()", "pass"), "strided inputs"),
    "half precision": (
        PLAIN_NORM,
        changed(NORM, "other=0.0).to(tl.float32)", "other=0.0)"),
        "[precision]",
    ),
    "a constant's fourth digit": (
        PLAIN_GELU,
        changed(GELU, "tanh(0.7978846", "tanh(0.7979"),
        "differs",
    ),
    "the backward kernel": (PLAIN_GELU, WRONG_SLOPE, "[gradient]"),
    "a stray write": (PLAIN_GELU, UNMASKED, "tl.store(y_at + at, 0.5 * x * (1 + inner(x)))"),
    "a second block of a product": (
        PLAIN_LINEAR,
        changed(LINEAR, "ws, (BLOCK, 0)", "ws, (0, 0)"),
        "dim=40",
    ),
    "a second block, with a fit each": (
        PLAIN_MATMUL,
        changed(MATMUL, "total += ", "total = "),
        "axes of",
    ),
    "a race": (PLAIN_SHARES, RACING_SHARES, "[output]"),
    "random numbers, unscaled": (PLAIN_DROPOUT, changed(DROPOUT, "x / (1 - p)", "x"), "[training]"),
    "what the compiler refuses": (
        PLAIN_NORM,
        changed(
            NORM,
            "squares += x * x",
            "squares += x * x\n        if start > width:\n            break",
        ),
        "[precision]",
    ),
    "a backward pass that may raise": (
        PLAIN_GELU,
        changed(
            WRONG_SLOPE,
            "(x,) = ctx",
            "if dy.is_sparse:\n            raise NotImplementedError\n        (x,) = ctx",
        ),
        "[gradient]",
    ),
    "a kernel for some sizes only": (
        PLAIN_GELU,
        changed(
            changed(GELU, 'x.device.type == "cuda"', "x.size(-1) % 128 == 0"),
            "0.5 * x * (1 + inner",
            "0.6 * x * (1 + inner",
        ),
        "[output]",
    ),
}


ON_A_GPU = "CENSUS_TEST_GPU" in os.environ


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if ON_A_GPU and not torch.cuda.is_available():
        pytest.skip("no usable GPU")
    device = {"CENSUS_DEVICE": "auto" if ON_A_GPU else "cpu"}
    with Server(tmp_path_factory.mktemp("server"), "--workers", 2, environment=device) as running:
        yield running


@pytest.fixture(scope="module")
def diffs(server):
    """Two at a time, which keeps both workers busy."""

    def diff(case, status):
        root = server.checkout({"a.py": case[0], "b.py": case[1]})
        words = ("diff", "a.py:Layer", "b.py:Layer", "--repro=repro.py")
        return root, server.client(*words, status=status, cwd=root).stdout

    with ThreadPoolExecutor(2) as pool:
        cases = (PAIRS | FAULTS).items()
        yield {name: pool.submit(diff, case, int(name in FAULTS)) for name, case in cases}


@pytest.mark.parametrize("name", PAIRS | FAULTS)
def test_a_kernel_is_the_same_as_its_reference_unless_it_has_a_fault(diffs, name):
    report = diffs[name].result()[1]
    assert (PAIRS | FAULTS)[name][2] in report, report


def test_a_report_says_where_the_kernels_ran(diffs):
    assert ("ran its kernels in Triton's interpreter" in diffs["a norm"].result()[1]) != ON_A_GPU


def fails_in_an_assertion(script):
    done = subprocess.run([sys.executable, "-B", script], capture_output=True, text=True)
    assert done.returncode == 0 or "AssertionError" in done.stderr, done.stderr
    return done.returncode != 0


@pytest.mark.parametrize("name", ["a second block", "the backward kernel", "a stray write"])
def test_a_script_shows_the_fault_and_passes_once_it_is_mended(diffs, name):
    root = diffs[name].result()[0]
    assert fails_in_an_assertion(root / "repro.py")
    write(root, {"b.py": NORM if FAULTS[name][0] == PLAIN_NORM else GELU})
    assert not fails_in_an_assertion(root / "repro.py")


def test_the_language_means_what_it_does_on_a_gpu(server):
    sides = {
        f"{name}{i}.py": text for name, pair in LANGUAGE.items() for i, text in enumerate(pair)
    }
    members = server.examine(sides)
    for name in LANGUAGE:
        kernel, plain = members[f"{name}0.py"], members[f"{name}1.py"]
        assert kernel["kernels"] == ["rows"] and fit_of(kernel) == fit_of(plain), name
        assert kernel["output"]["values"] == pytest.approx(plain["output"]["values"], abs=1e-5), (
            name
        )


def test_weights_that_only_a_kernel_reads_give_it_its_references_family(server):
    members = server.examine(
        {
            "a.py": PLAIN_NORM,
            "b.py": NORM,
            "c.py": PLAIN_LINEAR,
            "d.py": LINEAR,
            "e.py": NORM_AS_OPERATOR,
        }
    )
    assert members["a.py"]["family"] == members["b.py"]["family"] == members["e.py"]["family"] != ""
    assert members["c.py"]["family"] == members["d.py"]["family"] != ""
    assert members["b.py"]["reference"] == members["a.py"]["reference"] != ""
    assert not kinds(members["b.py"]) | kinds(members["d.py"])


def test_lint_names_the_line_of_a_stray_write_and_of_one_that_falls_short(server, tmp_path):
    write(tmp_path, {"a.py": UNMASKED, "b.py": UNWRITTEN, "c.py": WRONG_SLOPE, "d.py": GELU})
    printed = census("lint", ".", status=1).stdout
    stores = [n for n, line in enumerate(GELU.splitlines(), 1) if "tl.store" in line]
    assert f"a.py:{stores[0]}: writes_out_of_bounds: on [3, 11, 40], the kernel `gelu`" in printed
    assert f"b.py:{stores[1]}: leaves_unwritten: on [3, 11, 40], 1 of the 1320 values" in printed
    assert "c.py" in printed and "wrong_gradient" in printed and "d.py" not in printed
    findings = server.one(UNWRITTEN)["findings"]
    script = next(f["script"] for f in findings if f["kind"] == "FINDING_KIND_LEAVES_UNWRITTEN")
    assert fails_in_an_assertion(write(tmp_path, {"s.py": script, "model.py": UNWRITTEN}) / "s.py")
    assert not fails_in_an_assertion(write(tmp_path, {"model.py": GELU}) / "s.py")


def test_a_kernel_that_insists_on_half_precision_is_fitted_and_checked_in_it(server):
    guard = "assert x.dtype == torch.float16\n        return Gelu.apply(x) if"
    member = server.one(changed(UNMASKED, "return Gelu.apply(x) if", guard))
    assert member["arguments"]["call"][0]["value"]["array"]["dtype"] == "float16"
    assert "FINDING_KIND_WRITES_OUT_OF_BOUNDS" in {f["kind"] for f in member["findings"]}


def test_a_gate_takes_a_kernel_in_place_of_plain_code_only_with_its_backward_pass(server, tmp_path):
    commit(tmp_path, {"gelu.py": PLAIN_GELU, "norm.py": PLAIN_NORM})
    write(tmp_path, {"gelu.py": GELU, "norm.py": NORM})
    results = check(server, "--against=HEAD", "--name=Layer", "--allow=unchecked").values()
    (failed,) = (result for result in results if result["problems"])
    assert (
        aspects(failed) == {"gradient"} and "no backward pass" in failed["problems"][0]["message"]
    )


def test_a_lock_and_same_as_hold_a_kernel(server, tmp_path):
    entry = '[[implementation]]\nsymbol = "Layer"\npath = "m.py"\nsame_as = "plain.py:Layer"\n'
    write(tmp_path, {"m.py": GELU, "plain.py": PLAIN_GELU, "census.toml": entry})
    server.client("check", "--update")
    write(tmp_path, {"m.py": WRONG_SLOPE})
    (result,) = check(server).values()
    assert "gradient" in aspects(result)


def test_a_kernel_compiles_in_the_sandbox_without_starting_a_program(server):
    source = NORM + code(
        """
        def Compiled():
            from census_worker.kernels.compiled import assemble
            x = torch.ones(2, 8)
            Layer(8)(x)
            given = dict(x_at=x, gain_at=x, y_at=x, width=8, eps=0.1, BLOCK=256)
            made = assemble(norm, given, {"num_warps": 2}, 90)
            assert (made.name, made.warps, "".join(made.codes)) == ("norm", 2, "OOOif"), made
            head = made.ptx[made.ptx.index(".entry") :].partition(")")[0]
            return head.count(".param"), ".target sm_90" in made.ptx
        """
    )
    member = server.one(source, "Compiled")
    # With the two pointers to scratch memory.
    assert member["output"]["values"] == [7], member["failure"]


NEED_A_GPU = {
    "assertion.py": layer("assert x.is_cuda\nreturn x", parameters=""),
    "stream.py": layer("with torch.cuda.stream(torch.cuda.Stream()):\n    return x", parameters=""),
    "assembly.py": ASSEMBLY,
}


def test_code_that_needs_a_gpu_says_so_and_is_unchecked(server, tmp_path):
    members = server.examine(NEED_A_GPU)
    assert {member["outcome"] for member in members.values()} == {"OUTCOME_NEEDS_GPU"}
    assert "inline_asm" in members["assembly.py"]["failure"]["location"]["text"]
    commit(tmp_path, {"m.py": layer("return x", parameters="")})
    write(tmp_path, {"m.py": NEED_A_GPU["assertion.py"]})
    (result,) = check(server, "--against=HEAD").values()
    assert aspects(result) == {"unchecked"} and "has a GPU" in result["problems"][0]["message"]


EXAMPLES = "def get_inputs():\n    return [torch.rand(4096, 393216)]\ndef get_init_inputs():\n    return [0.25]\n"


@pytest.mark.parametrize("order", [("a", "b"), ("b", "a")])
def test_examples_give_both_sides_their_ranks_and_scalars(server, tmp_path, order):
    def softmax(axis):
        return layer(f"return (x * self.s).softmax({axis})", "self.s = scale", parameters="scale")

    write(tmp_path, {"a.py": softmax(1) + EXAMPLES, "b.py": softmax(-1)})
    sides = (f"{name}.py:Layer" for name in order)
    diff = json.loads(server.client("diff", *sides, "--format=json").stdout)
    init, call = fit_of(diff["b"])
    assert init == {"scale": "0.25"} and len(call["x"]) == 2 and max(call["x"]) <= 128


def test_an_archive_from_a_gpu_runs_on_a_cpu(server, tmp_path):
    source = layer(
        "return self.fc(x) + torch.ones(8, device=x.device)", "self.fc = nn.Linear(dim, dim)"
    )
    on_cpu = exported(build(write(tmp_path, {"m.py": source}) / "m.py", 8), 2, 4, 8, dynamic=True)
    # As torch.export writes it on a GPU.
    names = {
        b'{"type": "cpu", "index": null}': b'{"type": "cuda", "index": 0}',
        b"\x03\0\0\0cpu": b"\x06\0\0\0cuda:0",
    }
    with (
        zipfile.ZipFile(BytesIO(on_cpu)) as archive,
        zipfile.ZipFile(buffer := BytesIO(), "w") as copy,
    ):
        for name in archive.namelist():
            data = archive.read(name)
            for old, new in names.items():
                data = data.replace(old, new)
            copy.writestr(name, data)
    assert buffer.getvalue().count(b"cuda") > 5
    members = server.examine({"a.pt2": on_cpu, "b.pt2": buffer.getvalue()}, "Layer")
    a, b = members.values()
    assert a["output"] == b["output"] and a["family"] == b["family"] != ""
