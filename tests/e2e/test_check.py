"""census check with a lock, as a project would use it. test_aspects.py has each kind of change."""

import os
import subprocess
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch

import archives
from attention import PACKED, changed
from harness import census, layer, write
from project import CULPRIT, WRONG_SCALE, aspects, check, commit, git
from released import DATA, PROJECT

ENTRY = '[[implementation]]\nsymbol = "Layer"\npath = "model.py"\n'
NORM = layer(
    "return x * self.weight / (x.square().mean(-1, keepdim=True) + self.eps).sqrt()",
    "self.eps, self.weight = eps, nn.Parameter(torch.ones(dim))",
    parameters="dim=512, eps=1e-6",
)


@pytest.fixture
def lock(server, tmp_path):
    """Locks the files, and returns a function that changes some and gives the check's problems."""

    def locked(files, config=ENTRY):
        write(tmp_path, files | {"census.toml": config})
        server.client("check", "--update")

        def problems_after(changes, status=1):
            write(tmp_path, changes)
            results = check(server, status=status).values()
            problems = [problem for result in results for problem in result["problems"]]
            return {p["kind"].removeprefix("PROBLEM_KIND_"): p for p in reversed(problems)}

        return problems_after

    return locked


def test_a_projects_life(tmp_path):
    commit(tmp_path, {"net/model.py": PACKED})
    census("init", ".", "--name", "Layer")
    assert "census check --update" in census("check", status=2).stderr
    census("check", "--update")
    commit(tmp_path, {})
    text = Path("census.lock").read_text()

    refactored = changed(
        PACKED, "scores = q @ k.mT", "scores = torch.einsum('bhid,bhjd->bhij', q, k)"
    )
    commit(tmp_path, {"net/model.py": refactored})
    other_cpu = os.environ | {"ATEN_CPU_CAPABILITY": "default"}
    assert "passed: 1 implementation" in census("check", env=other_cpu).stdout

    commit(tmp_path, {"net/model.py": WRONG_SCALE})
    flags = ["--junit", "out/junit.xml", "--summary", "summary.md", "--annotations"]
    failed = census("check", *flags, status=1)
    assert f"net/model.py:{CULPRIT}: [output] " in failed.stdout and "\x1b" not in failed.stdout
    assert (
        f"A, before: div at net/model.py:{CULPRIT}: scores = scores / math.sqrt(q" in failed.stdout
    )
    assert failed.stderr.startswith(f"::error file=net/model.py,line={CULPRIT},title=")
    assert all(line.startswith("::error ") for line in failed.stderr.splitlines())
    [case] = ElementTree.parse("out/junit.xml").iter("testcase")
    assert case.get("line") == str(CULPRIT) and "math.sqrt(x.size(-1))" in case.find("failure").text
    assert Path("summary.md").read_text().startswith("# Census check failed: 1 of 1")
    assert Path("census.lock").read_text() == text

    census("check", "--update")
    assert Path("census.lock").read_text() != text
    census("check")


def test_the_lock_has_about_a_line_for_each_probe_and_stays_put(lock, server, tmp_path):
    lock({"model.py": NORM})
    before = Path("census.lock").read_text()
    [entry] = tomllib.loads(before)["implementation"]
    assert entry["defaults"] == {"init": {"()": "dim, eps", "dim": "512", "eps": "1e-06"}}
    assert len(before.splitlines()) < len(entry["probes"]) + 25
    server.client("check", "--update")
    assert Path("census.lock").read_text() == before

    write(tmp_path, {"model.py": changed(NORM, "x.square()", "(x * x)")})
    server.client("check", "--update")
    changes = set(Path("census.lock").read_text().splitlines()) - set(before.splitlines())
    assert [line.split()[0] for line in changes] == ["code_sha"]


def test_an_update_keeps_a_locks_line_ends(lock, server, tmp_path):
    lock({"model.py": layer("return x")})
    file = Path("census.lock")
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    before = file.stat().st_ino, file.read_bytes()
    server.client("check", "--update")
    assert (file.stat().st_ino, file.read_bytes()) == before
    write(tmp_path, {"model.py": layer("return -x")})
    server.client("check", "--update")
    assert file.read_bytes() != before[1] and b"\n" not in file.read_bytes().replace(b"\r\n", b"")


def test_a_check_that_cannot_be_made_still_writes_junit():
    census("check", "--junit=junit.xml", status=2)
    assert "census.toml" in ElementTree.parse("junit.xml").find(".//error").get("message")


def test_check_enters_no_census_but_finds_the_old_code_in_one(lock, server):
    problems_after = lock(
        {"model.py": PACKED.replace("Layer", "Own")}, ENTRY.replace("Layer", "Own")
    )
    server.client("show", "Own", status=2)
    server.client("submit")
    problem = problems_after({"model.py": WRONG_SCALE.replace("Layer", "Own")})["OUTPUT_CHANGED"]
    assert problem["location"]["line"] == CULPRIT
    assert problem["diff"]["difference"]["a"]["operation"] == "div"


def test_a_scale_that_the_constructor_sets_is_named_there(lock, tmp_path):
    source = layer("return x * self.scale", "self.scale = dim**-0.5")
    problems_after = lock({"model.py": source})
    commit(tmp_path, {})
    problem = problems_after({"model.py": changed(source, "-0.5", "-1")})["OUTPUT_CHANGED"]
    assert problem["location"]["text"] == "self.scale = dim**-1"


def test_only_the_old_code_tells_which_changed_lines_never_ran(lock, server, tmp_path):
    source = layer("if x.device.type == 'xla':\n    x = x + 1\nreturn x * 2")
    lock({"model.py": source})({"model.py": changed(source, "+ 1", "+ 2")}, status=0)
    commit(tmp_path, {"model.py": source})
    commit(tmp_path, {"model.py": changed(source, "+ 1", "+ 2")})
    assert aspects(check(server)["model.py:Layer"]) == {"unchecked"}
    check(server, "--allow=unchecked", status=0)


def test_after_a_merge_conflict_an_update_lists_what_changed_since_the_base(lock, server, tmp_path):
    lock({"model.py": NORM})
    commit(tmp_path, {})
    git("branch", "topic")
    for branch, old, new in [
        ("topic", "512", "768"),
        ("main", "x * self.weight", "x * -self.weight"),
    ]:
        git("switch", "--quiet", branch)
        write(tmp_path, {"model.py": changed(NORM, old, new)})
        server.client("check", "--update")
        commit(tmp_path, {})
    with pytest.raises(subprocess.CalledProcessError):
        git("merge", "topic")
    assert "unresolved merge conflict" in server.client("check", status=2).stderr
    report = server.client("check", "--update").stdout
    assert "Approved (output)" in report and "Approved (defaults)" in report
    assert "is new to" not in report
    check(server, status=0)


def test_a_lock_of_version_1_needs_the_old_code_for_what_changed(server, tmp_path):
    write(tmp_path, PROJECT | {"census.lock": (DATA / "version1.lock").read_text()})
    check(server, status=0)
    rewrite = {"attend.py": changed(PROJECT["attend.py"], "k.mT", "k.transpose(-1, -2)")}
    write(tmp_path, rewrite)
    assert "git fetch --unshallow" in server.client("check", status=2).stderr
    commit(tmp_path, PROJECT)
    commit(tmp_path, rewrite)
    check(server, status=0)
    server.client("check", "--update")
    assert tomllib.loads(Path("census.lock").read_text())["version"] == 2


def test_other_declared_arguments_need_an_update(lock):
    problems_after = lock({"model.py": NORM}, ENTRY + "init.eps = 0.01\n")
    assert list(problems_after({"census.toml": ENTRY + "init.eps = 0.02\n"})) == ["NOT_LOCKED"]
    renamed = {
        "model.py": NORM.replace("eps", "floor"),
        "census.toml": ENTRY + "init.floor = 0.01\n",
    }
    problems_after(renamed, status=0)


def test_a_declared_value_that_moves_to_another_option_needs_an_update(lock):
    source = layer(
        "return (x.abs() if self.folds else x) * (2 if self.doubles else 1)",
        "self.folds, self.doubles = folds, doubles",
        parameters="folds=False, doubles=False",
    )
    problems_after = lock({"model.py": source}, ENTRY + "init.folds = true\n")
    assert list(problems_after({"census.toml": ENTRY + "init.doubles = true\n"})) == ["NOT_LOCKED"]


def test_a_declared_probe_that_raises_cannot_be_locked(server, tmp_path):
    probe = '[[implementation.probe]]\nmethod = "inverse"\n'
    write(tmp_path, {"model.py": NORM, "census.toml": ENTRY + probe})
    assert "inverse" in server.client("check", "--update", status=1).stdout
    assert not Path("census.lock").exists()


def test_init_leaves_the_repositorys_settings_in_view(lock, tmp_path):
    settings = "class Config:\n    hidden_size: int = 64\n    gain: float = 0.5\n"
    source = layer(
        "return self.fc(x) * self.gain",
        "self.fc, self.gain = nn.Linear(config.hidden_size, 4), config.gain",
        parameters="config",
    )
    write(tmp_path, {"model.py": source + settings})
    census("init", ".", "--name=Layer")
    problems_after = lock({}, Path("census.toml").read_text())
    problems_after({}, status=0)
    assert problems_after({"model.py": source + changed(settings, "0.5", "0.7")})
    problems_after = lock({"model.py": source + settings})
    problems_after({}, status=0)
    problems = problems_after({"model.py": source + changed(settings, "0.5", "0.7")})
    assert any("was 0.5, and is 0.7" in problem["message"] for problem in problems.values())


def test_another_container_or_dtype_fails(lock):
    problems_after = lock({"model.py": layer("return x * 2")})
    for body in ("return {'y': x * 2}", "return x.double() * 2"):
        assert problems_after({"model.py": layer(body)})


def test_a_default_fails_also_where_the_fit_overrides_it(lock):
    problems_after = lock({"model.py": NORM})
    [problem] = problems_after({"model.py": changed(NORM, "512", "768")}).values()
    assert "was 512, and is 768" in problem["message"]
    assert "dim=512" in NORM.splitlines()[problem["location"]["line"] - 1]
    problems_after({"model.py": changed(NORM, "eps=1e-6", "eps=0.000001, name='norm'")}, status=0)
    problems_after({"model.py": NORM.replace("eps", "epsilon")}, status=0)


def test_a_new_finding_fails_though_the_output_is_the_same(lock):
    problems = lock({"model.py": layer("return x * 2")})({"model.py": layer("return x.mul_(2)")})
    assert "mutates input" in problems["NEW_FINDING"]["message"]


@pytest.mark.parametrize(
    ("condition", "where"),
    [("self.training", "in training mode"), ("self.doubles", "doubles=True")],
)
def test_an_input_that_is_now_changed_in_place_fails_wherever_that_happens(lock, condition, where):
    before = layer(
        f"if {condition}:\n    x = x * 2\nreturn x.tanh()",
        "self.doubles = doubles",
        parameters="doubles=False",
    )
    after = changed(before, "x = x * 2", "x *= 2")
    message = lock({"model.py": before})({"model.py": after})["NEW_FINDING"]["message"]
    assert "mutates input x" in message and where in message


def test_an_input_that_is_no_longer_changed_in_place_passes(lock):
    before = layer("if self.training:\n    x *= 2\nreturn x.tanh()")
    problems_after = lock({"model.py": before})
    problems_after({"model.py": changed(before, "x.tanh()", "torch.tanh(x)")}, status=0)
    problems_after({"model.py": changed(before, "x *= 2", "x = x * 2")}, status=0)


def test_later_code_gets_the_locked_arguments_without_a_fit(lock, server):
    problems_after = lock({"model.py": NORM})
    fitting = 'census_stage_seconds_total{stage="fit"}'
    before = server.metrics()[fitting]
    problems_after({"model.py": changed(NORM, "x.square()", "x.pow(2.0)")}, status=0)
    assert server.metrics()[fitting] == before


def test_code_that_refuses_the_locked_arguments_is_still_checked_for_findings(lock):
    before = layer("return x * self.width", "self.width = dim", parameters="dim")
    after = layer("return x.mul_(self.width)", "self.width = width", parameters="width")
    assert (
        "mutates input" in lock({"model.py": before})({"model.py": after})["NEW_FINDING"]["message"]
    )


def test_a_locked_name_that_keywords_swallow_is_no_finding(lock):
    before = layer("return x * context.sum()", call="x, *, context, **others")
    after = layer(
        "return x if memory is None else x * memory.sum()", call="x, *, memory=None, **others"
    )
    assert not lock({"model.py": before})({"model.py": after}, status=0)


def test_code_that_stops_running_or_disappears_fails(lock, server):
    problems_after = lock({"model.py": NORM})
    broken = problems_after({"model.py": changed(NORM, "self.weight /", "self.w /")})
    assert "AttributeError" in str(broken)
    before = Path("census.lock").read_text()
    server.client("check", "--update", status=1)
    assert Path("census.lock").read_text() == before
    assert list(problems_after({"model.py": "class Layer(:"})) == ["NOT_COMPARED"]
    assert list(problems_after({"model.py": NORM.replace("Layer", "Norm")})) == ["DISAPPEARED"]
    Path("model.py").unlink()
    assert list(problems_after({})) == ["DISAPPEARED"]


def test_a_move_passes_and_an_entry_that_is_not_locked_fails(lock):
    problems_after = lock({"model.py": NORM})
    moved = ENTRY.replace("model.py", "norm.py")
    problems_after({"norm.py": NORM, "census.toml": moved}, status=0)
    assert list(problems_after({"model.py": NORM, "census.toml": moved + ENTRY})) == ["NOT_LOCKED"]


def test_two_entries_of_one_class_are_locked_apart(lock):
    source = layer(
        "return x.tanh() if self.soft else x.relu()", "self.soft = soft", parameters="soft"
    )
    problems_after = lock(
        {"model.py": source}, f"{ENTRY}init.soft = true\n{ENTRY}init.soft = false\n"
    )
    problems = problems_after({"model.py": changed(source, "relu", "abs")})
    assert "OUTPUT_CHANGED" in problems
    assert [
        e.get("label") for e in tomllib.loads(Path("census.lock").read_text())["implementation"]
    ] == [None, "2"]


@pytest.mark.parametrize("save", [archives.scripted, lambda m: archives.exported(m, 2, 4, 8)])
def test_saved_weights_count(lock, tmp_path_factory, save):
    source = layer("return self.fc(x)[..., :4]", "self.fc = nn.Linear(dim, dim)")
    module = archives.build(write(tmp_path_factory.mktemp("m"), {"m.py": source}) / "m.py", 8)
    problems_after = lock({"model.pt": save(module)}, ENTRY.replace("model.py", "model.pt"))
    problems_after({"model.pt": save(module)}, status=0)
    # The first shows in the output. The second is in a row that the output leaves out.
    for row in (0, 7):
        with torch.no_grad():
            module.fc.weight[row, 0] += 1e-3
            problems = problems_after({"model.pt": save(module)})
            module.fc.weight[row, 0] -= 1e-3
        assert list(problems) == ["SAVED_WEIGHTS_CHANGED"]
    module.fc.weight.data[4:] = module.fc.weight.data[4:].flip(0)
    assert list(problems_after({"model.pt": save(module)})) == ["SAVED_WEIGHTS_CHANGED"]


def test_code_that_cannot_be_probed_is_still_checked(lock):
    source = layer("assert x.element_size() == 4\nreturn x * 2")
    assert lock({"model.py": source})({"model.py": changed(source, "* 2", "* 3")})


def test_a_tolerance_can_be_given(lock):
    problems_after = lock({"model.py": layer("return x * 2")})
    problems_after({"model.py": layer("return x * 2.000001")})
    problems_after({"census.toml": ENTRY + "tolerance = 1e-4\n"}, status=0)


@pytest.mark.parametrize("pin", ["multi-head self-attention", "twin.py:Layer"])
def test_same_as_holds_through_an_update(lock, server, pin):
    files = {"model.py": PACKED, "twin.py": changed(PACKED, "q @ k.mT", "torch.matmul(q, k.mT)")}
    problems = lock(files, f'{ENTRY}same_as = "{pin}"\n')({"model.py": WRONG_SCALE})
    assert problems["NOT_SAME_AS"]["location"]["line"] == CULPRIT
    assert f"not the same as {pin}" in server.client("check", "--update", status=1).stdout


def test_same_as_a_reference_compares_masks(server, tmp_path):
    config = f'{ENTRY}same_as = "multi-head self-attention"\n'
    write(tmp_path, {"model.py": changed(PACKED, "-math.inf", "0"), "census.toml": config})
    assert "mask" in server.client("check", "--update", status=1).stdout


def test_same_as_honours_tolerance_and_allow(server, tmp_path):
    config = f'{ENTRY}same_as = "twin.py:Layer"\n'
    write(tmp_path, {"twin.py": layer("return x * 2")})
    for body, line in [
        ("x * 2.000001", "tolerance = 1e-4"),
        ("x + x.detach()", 'allow = ["gradient"]'),
    ]:
        write(tmp_path, {"model.py": layer(f"return {body}"), "census.toml": config})
        check(server, "--update")
        write(tmp_path, {"census.toml": config + line})
        check(server, "--update", status=0)


@pytest.mark.parametrize(
    ("files", "flags", "complaint"),
    [
        ({"census.toml": "version = 1\n"}, [], "nothing to check"),
        (
            {"census.toml": ENTRY + 'same_as = "RMSNorm 1e-6"\n'},
            [],
            "Did you mean 'RMSNorm (eps 1e-6)'",
        ),
        ({"census.toml": ENTRY + ENTRY.replace("Layer", "Layr")}, [], "Did you mean Layer"),
        ({"census.toml": ENTRY.replace("model", "mode")}, ["--update"], "no file 'mode.py'"),
        ({"census.toml": ENTRY + 'same_as = "model.py:Layer"\n'}, [], "names this entry itself"),
        ({"census.lock": ""}, [], "'battery' is missing"),
        (
            {"census.lock": "version = 1\n<<<<<<< HEAD\n"},
            [],
            "census.lock:2: this file has an unresolved merge",
        ),
        ({"census.lock": "version = 3\n"}, ["--update"], "reads version = 2 and earlier"),
        ({"census.toml": ENTRY + 'allow = ["gradients"]'}, [], "Did you mean 'gradient'"),
        (
            {"census.lock": 'version = 2\nbattery = "old"\nimplementation = []\n'},
            [],
            "from the battery old",
        ),
        ({}, ["--base", "nowhere"], "no commit 'nowhere'"),
    ],
)
def test_bad_input_is_status_2(lock, server, tmp_path, files, flags, complaint):
    lock({"model.py": layer("return x * 2")})
    write(tmp_path, files)
    assert complaint in server.client("check", *flags, status=2).stderr


def test_without_a_configuration_there_is_nothing_to_check():
    assert "nothing to check" in census("check", status=2).stderr
