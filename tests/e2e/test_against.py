"""census check --against: what it finds in a checkout, and how it reports that."""

import shutil
import subprocess
from pathlib import Path

import pytest

from attention import PACKED, changed
from changes import KINDS
from harness import BIN, census, code, layer, write
from project import CULPRIT, WRONG_SCALE, aspects, check, commit, git

DOUBLE = layer("y = self.fc(x)\nreturn y * 2", "self.fc = nn.Linear(dim, dim)")
TRIPLE = changed(DOUBLE, "* 2", "* 3")
HELPER = "def gain(size):\n    return size**-0.5\n"
USER = "from net import gain\n" + layer("return x.tanh() * gain(x.size(-1))")
NET = {
    "net/__init__.py": "from .helpers import gain\n",
    "net/helpers.py": HELPER,
    "first.py": USER.replace("Layer", "First"),
    "second.py": USER.replace("Layer", "Second").replace("tanh", "sin"),
    "other.py": DOUBLE,
}
HIDDEN = layer("if x.device.type == 'xla':\n    x = x + 1\nreturn x * 2")


@pytest.fixture
def after(server, tmp_path):
    """Commits the first files, writes the second, and gives the check's results."""

    def results(before, now, *flags, status=1):
        commit(tmp_path, before)
        for name in [name for name, text in now.items() if text is None]:
            Path(name).unlink()
        write(tmp_path, {name: text for name, text in now.items() if text is not None})
        return check(server, "--against=HEAD", *flags, status=status)

    return results


@pytest.mark.parametrize(
    ("mark", "own"),
    [("pyvenv.cfg", "net.py"), ("pyvenv.cfg", "bin/net.py"), ("conda-meta/history", "lib/net.py")],
)
def test_tracked_code_in_an_environment_is_checked(after, mark, own):
    before = {f"src/{mark}": "", f"src/{own}": DOUBLE}
    [result] = after(before, {f"src/{own}": TRIPLE, "src/bin/installed.py": DOUBLE}).values()
    assert "output" in aspects(result)


def test_a_branch_is_compared_with_its_merge_base(tmp_path):
    commit(tmp_path, {"net/model.py": PACKED, "other.py": DOUBLE})
    git("branch", "topic")
    commit(tmp_path, {"other.py": TRIPLE})
    git("switch", "--quiet", "topic")
    commit(tmp_path, {"net/model.py": WRONG_SCALE})
    done = census("check", "--against=main", "--annotations", status=1, cwd="net")
    assert "Census check failed: 1 of 1" in done.stdout
    assert f"model.py:{CULPRIT}: [output] " in done.stdout
    for part in ("To see it: init(dim=", "largest relative gap is", "`Census-Accept: Layer`"):
        assert part in done.stdout.replace("\n", " ")
    progress, annotation, *_ = done.stderr.splitlines()
    assert progress.startswith("[1/1] net/model.py:Layer: output")
    assert annotation.startswith(f"::error file=model.py,line={CULPRIT},")


def test_without_a_changed_source_file_no_server_starts(tmp_path, tmp_path_factory):
    alone = shutil.copy(BIN / "census", tmp_path_factory.mktemp("bin"))
    (tmp_path / "alias.py").symlink_to("model.py")
    commit(tmp_path, {"model.py": DOUBLE, ".gitignore": "build/\n"})
    write(tmp_path, {"README": "New", "build/model.py": TRIPLE})
    text = subprocess.check_output([alone, "check", "--against=HEAD"], text=True)
    assert "No implementation has changed since" in text


def test_a_comment_changes_nothing(after):
    assert after({"a.py": DOUBLE}, {"a.py": "# A comment.\n" + DOUBLE}, status=0) == {}


@pytest.mark.parametrize(
    ("path", "symbol"), [("b.py", "Layer"), ("a.py", "Block"), ("lib/b.py", "Block")]
)
def test_moves_and_renames_are_followed_into_untracked_files(after, server, tmp_path, path, symbol):
    moved = {"a.py": None} | {path: DOUBLE.replace("Layer", symbol)}
    results = after({"a.py": DOUBLE}, moved, status=0)
    assert "It was a.py:Layer." in results[f"{path}:{symbol}"]["notes"]
    write(tmp_path, {path: TRIPLE.replace("Layer", symbol)})
    for flags in ([], ["--name=Layer"], [f"--name={symbol}"], ["a.py"]):
        [result] = check(server, "--against=HEAD", *flags).values()
        assert "output" in aspects(result)


def test_a_copy_that_becomes_an_import_is_compared_with_what_it_imports(after):
    results = after({"a.py": DOUBLE, "b.py": TRIPLE}, {"a.py": "from b import Layer\n"})
    assert "output" in aspects(results["b.py:Layer"])


def test_a_removal_fails_unless_it_is_of_a_helper_and_new_code_passes(after, server):
    helper = code("def twice(x):\n    return torch.mul(x, 2)\n")
    before = {"a.py": helper + layer("return twice(x)"), "b.py": PACKED.replace("Layer", "Gone")}
    results = after(before, {"a.py": layer("return x * 2"), "b.py": None, "c.py": DOUBLE})
    failed = {
        name: [p["kind"] for p in r["problems"]] for name, r in results.items() if r["problems"]
    }
    assert failed == {"b.py:Gone": ["PROBLEM_KIND_DISAPPEARED"]}
    assert {"a.py:twice", "a.py:Layer", "c.py:Layer"} < set(results)
    check(server, "--against=HEAD", "--accept=Gone", status=0)


@pytest.mark.parametrize(
    "now",
    [
        {"other.py": DOUBLE + "    def (:\n"},
        {"net/helpers.py": "def gain(:\n"},
        {"net/helpers.py": "gain = (\n"},
        {"tool.py": "def main():\n    print 'hello'\n"},
    ],
)
def test_a_changed_file_that_does_not_parse_fails(after, now):
    assert "not valid Python" in str(after(NET, now, "--allow=unchecked")) or "gain = (" in str(now)


def test_a_shared_helper_is_reported_and_accepted_once(after, server, tmp_path):
    results = after(NET, {"net/helpers.py": changed(HELPER, "-0.5", "-1")})
    [(name, result)] = results.items()
    problem = result["problems"][0]
    assert {name, *problem["also_reaches"]} == {"first.py:First", "second.py:Second"}
    assert "gain (net/helpers.py:1)" in str(result["notes"])
    text = server.client("check", "--against=HEAD", status=1).stdout
    assert "failed: 2 of 2" in text and "gain`" in text

    assert list(check(server, "--against=HEAD", "--name=Second")) == ["second.py:Second"]
    assert list(check(server, "--against=HEAD", "first.py")) == ["first.py:First"]
    check(server, "--against=HEAD", "other.py", status=0)
    check(server, "--against=HEAD", "--accept=First")
    check(server, "--against=HEAD", "--accept=First,second.py:Second", status=0)
    commit(tmp_path, {}, "Scale by the width\n\nCensus-Accept: gain")
    check(server, "--against=HEAD~1", status=0)

    # The trailer covers neither another edit, nor a later branch.
    write(tmp_path, {"first.py": changed(NET["first.py"], "tanh", "cos")})
    results = check(server, "--against=HEAD~1")
    assert [name for name, result in results.items() if result["problems"]] == ["first.py:First"]
    write(tmp_path, NET)
    check(server, "--against=HEAD")


def test_a_line_that_ran_for_its_own_class_is_not_unchecked_for_another(after):
    kind = KINDS["option_that_is_off"]
    user = "from inner import Layer as Inner\n" + layer(
        "return self.inner(x)", "self.inner = Inner(dim)"
    ).replace("Layer", "Outer")
    results = after({"inner.py": kind.good, "outer.py": user}, {"inner.py": kind.same}, status=0)
    assert set(results) == {"inner.py:Layer", "outer.py:Outer"}
    [result] = after({"inner.py": kind.good}, {"inner.py": kind.bad}).values()
    assert result["problems"][0]["also_reaches"] == ["outer.py:Outer"]


def many_users(helper):
    """The first two fill an edit's share of lines."""
    table = "TABLE = [\n" + "    1,\n" * 3000 + "]\n"
    user = "from helpers import TABLE, Gain\n" + layer(
        "return self.gain(x) + len(TABLE)", "self.gain = Gain()"
    )
    files = {f"user{number}.py": user for number in range(10)}
    return files | {"helpers.py": table + helper.replace("Layer(", "Gain(")}


def test_a_helper_with_many_large_users_is_checked_through_a_few(after):
    helper = layer("return x * 2", parameters="")
    before = many_users(helper)
    results = after(before, many_users(changed(helper, "x * 2", "x + x")), status=0)
    assert set(results) == {"helpers.py:Gain", "user0.py:Layer", "user1.py:Layer"}
    [note] = [note for note in results["helpers.py:Gain"]["notes"] if "not compared" in note]
    assert "8 implementations" in note and "user9.py:Layer" in note

    [result] = after(before, many_users(changed(helper, "* 2", "* 3"))).values()
    assert len(result["problems"][0]["also_reaches"]) == 10


def test_users_that_were_left_out_are_unchecked_while_a_changed_line_has_not_run(after, server):
    helper = layer("if x.device.type == 'xla':\n    x = x + 1\nreturn x * 2", parameters="")
    [result] = after(many_users(helper), many_users(changed(helper, "+ 1", "+ 2"))).values()
    assert aspects(result) == {"unchecked"} and len(result["problems"][0]["also_reaches"]) == 10
    results = check(server, "--against=HEAD", "--allow=unchecked", status=0)
    assert "one of too many" in str(results["user9.py:Layer"]["notes"])
    assert "one of too many" not in str(results["user7.py:Layer"]["notes"])


def test_a_line_that_never_ran_is_unchecked_unless_that_is_allowed(after, server, tmp_path):
    [result] = after({"a.py": HIDDEN}, {"a.py": changed(HIDDEN, "+ 1", "+ 2")}).values()
    assert aspects(result) == {"unchecked"}
    assert result["problems"][0]["location"]["text"] == "x = x + 2"
    check(server, "--against=HEAD", "--allow=output")
    [result] = check(server, "--against=HEAD", "--allow=unchecked", status=0).values()
    assert any(note.startswith("Allowed (unchecked)") for note in result["notes"])
    for config in ("", '[[implementation]]\nsymbol = "Layer"\n'):
        write(tmp_path, {"census.toml": config + 'allow = ["unchecked"]\n'})
        check(server, "--against=HEAD", status=0)


def test_a_setting_counts_for_the_code_beside_it_that_reads_it(after):
    settings = "class Config:\n    gain: float = 0.5\n"
    source = layer("return x * self.gain", "self.gain = config.gain", parameters="config")
    before = {"a.py": source, "b.py": DOUBLE, "settings.py": settings}
    assert list(after(before, {"settings.py": changed(settings, "0.5", "0.7")})) == ["a.py:Layer"]


def test_code_that_cannot_be_run_is_unchecked(after):
    source = "import not_installed\n" + layer("return not_installed.kernel(x) * 2")
    [result] = after({"a.py": source}, {"a.py": changed(source, "* 2", "* 3")}).values()
    assert aspects(result) == {"unchecked"}


UNRUNNABLE = "from not_installed import kernel\n" + layer(
    "y = kernel(x)\nif y is None:\n    raise ValueError('none')\nreturn y * 2"
)


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ("y = kernel", "y: Tensor = kernel", 0),
        ("'none'", "f'no result for {x}'", 0),
        ("y = kernel(x)", "y = kernel(x); logger.info('ran'); assert y.dim()", 0),
        ("import kernel", "import other as kernel", 1),
        ("y = kernel(x)", "y = kernel(x); y.mul_(2)", 1),
        ("y = kernel(x)", "y = kernel(x); raise TypeError", 1),
        ("raise ValueError('none')", "return x", 1),
    ],
)
def test_inert_changes_pass_in_code_that_cannot_be_run(after, old, new, status):
    header = "import logging\nfrom torch import Tensor\nlogger = logging.getLogger()\n"
    now = header + changed(UNRUNNABLE, old, new)
    [result] = after({"a.py": UNRUNNABLE}, {"a.py": now}, status=status).values()
    assert aspects(result) == {"unchecked"} if status else "only annotations" in result["notes"][0]


def test_a_deleted_line_that_ran_for_its_own_class_is_not_unchecked_for_another(after):
    inner = layer(
        "if self.twice:\n    x = x * 1\nreturn x", "self.twice = twice", parameters="twice=False"
    )
    user = "from inner import Layer as Inner\n" + layer(
        "return self.inner(x) * 2", "self.inner = Inner()"
    ).replace("Layer", "Outer")
    now = {
        "inner.py": layer("return x", "self.twice = twice", parameters="twice=False"),
        "outer.py": changed(user, "* 2", "* 2.0"),
    }
    results = after({"inner.py": inner, "outer.py": user}, now, status=0)
    assert "as part of another" in str(results["outer.py:Outer"]["notes"])


def test_a_finding_that_takes_a_new_option_is_a_note(after):
    now = layer(
        "return F.dropout(x, self.p) * 2", "self.p = dropout", parameters="dim, dropout=0.0"
    )
    [result] = after({"a.py": layer("return x * 2")}, {"a.py": now}, status=0).values()
    assert "new finding" in str(result["notes"])


def test_a_lost_rate_is_seen_beside_a_noisier_one(after):
    source = layer(
        "noise = 50 * self.path * torch.randn_like(x) * self.training\nreturn self.drop(x) + noise",
        "self.drop = nn.Dropout(dropout)\nself.path = drop_path",
        parameters="dropout=0.0, drop_path=0.0",
    )
    [result] = after({"a.py": source}, {"a.py": changed(source, "(dropout)", "(0.0)")}).values()
    assert "training" in aspects(result)


def test_the_settings_of_another_class_are_not_the_defaults_of_a_config(after):
    configs = code("""
        from dataclasses import dataclass
        @dataclass
        class BlockCfg:
            mode: str = 'sum'
        @dataclass
        class ModelCfg:
            mode: tuple = ('a', 'b')
    """)
    source = configs + layer(
        "return x * self.gain", "self.gain = len(cfg.mode)", parameters="cfg: BlockCfg = BlockCfg()"
    )
    after({"a.py": source}, {"a.py": changed(source, "x * self.gain", "self.gain * x")}, status=0)


def test_a_declared_sequence_reaches_what_no_planned_probe_does(after, server, tmp_path):
    source = layer("return x * self.gain", "self.gain = 1.0") + (
        "    def tune(self, word):\n"
        "        if sum(map(ord, word)) == 638:\n"
        "            self.gain = 2.0\n"
    )
    config = """
        [[implementation]]
        symbol = "Layer"
        [[implementation.probe]]
        name = "tuned"
        training = false
        [[implementation.probe.step]]
        method = "tune"
        call.word = "sesame"
        [[implementation.probe.step]]
    """
    [result] = after({"a.py": source}, {"a.py": changed(source, "2.0", "3.0")}).values()
    assert aspects(result) == {"unchecked"}
    write(tmp_path, {"census.toml": config})
    [result] = check(server, "--against=HEAD").values()
    assert [p["discrepancy"]["probe"]["name"] for p in result["problems"]] == ["tuned"]


def test_an_argument_may_be_renamed_in_the_code_and_in_census_toml(after):
    config = '[[implementation]]\nsymbol = "Layer"\ninit.dim = 16\n'
    before = {"a.py": DOUBLE, "census.toml": config}
    after(before, {name: text.replace("dim", "width") for name, text in before.items()}, status=0)


def test_a_new_finding_is_seen_though_an_argument_was_renamed(after):
    before = layer("return x * self.gain", "self.gain = dim", parameters="*, dim")
    now = layer("return x.mul_(self.gain)", "self.gain = width", parameters="*, width")
    [result] = after({"a.py": before}, {"a.py": now}).values()
    assert "findings" in aspects(result)


def test_tolerance_and_same_as_apply(after, server, tmp_path):
    entry = '[[implementation]]\nsymbol = "Layer"\npath = "a.py"\n'
    before = {"a.py": DOUBLE, "b.py": DOUBLE, "census.toml": entry}
    after(before, {"a.py": changed(DOUBLE, "* 2", "* 2.000001")})
    write(tmp_path, {"census.toml": entry + 'tolerance = 1e-4\nsame_as = "b.py:Layer"\n'})
    check(server, "--against=HEAD", status=0)
    write(tmp_path, {"a.py": DOUBLE, "b.py": TRIPLE})
    results = check(server, "--against=HEAD", "--accept=Layer")
    assert [p["kind"] for p in results["a.py:Layer"]["problems"]] == ["PROBLEM_KIND_NOT_SAME_AS"]


def test_a_submodule_is_compared_at_its_two_commits(server, tmp_path):
    commit(tmp_path / "project/lib", {"a.py": DOUBLE})
    commit(tmp_path / "project", {})
    commit(tmp_path / "project/lib", {"a.py": TRIPLE})
    done = server.client("check", "--against=HEAD", status=1, cwd="project")
    assert "FAILED lib/a.py:Layer" in done.stdout


def test_a_shallow_clone_names_the_fetch(tmp_path):
    origin = tmp_path / "origin"
    commit(origin, {"a.py": DOUBLE})
    git("branch", "topic", cwd=origin)
    commit(origin, {"b.py": DOUBLE})
    git("switch", "--quiet", "topic", cwd=origin)
    commit(origin, {"a.py": TRIPLE})
    for clone, flag in (("one", "--single-branch"), ("both", "--no-single-branch")):
        git("clone", "--quiet", "--depth=1", flag, origin.as_uri(), clone)
        failed = census("check", "--against=origin/main", status=2, cwd=clone)
        assert "git fetch --unshallow" in failed.stderr


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--against=nowhere"], "no commit 'nowhere'"),
        (["--against", ""], "the revision is empty"),
        (["--against=HEAD", "--name=Layr"], "is named 'Layr'"),
        (["--against=HEAD", "b.py"], "no source file there"),
        (["--against=HEAD", "--allow=outputs"], "outputs"),
        (["--against=HEAD", "--update"], "excludes"),
        (["--accept=Layer"], "requires --against"),
    ],
)
def test_bad_usage_is_status_2(tmp_path, flags, complaint):
    commit(tmp_path, {"a.py": DOUBLE})
    assert complaint in census("check", *flags, status=2).stderr


def test_it_needs_a_checkout():
    assert "needs a git checkout" in census("check", "--against=HEAD", status=2).stderr
