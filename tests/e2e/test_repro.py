"""Each script of --repro fails in an assertion on the bad side, and passes on the good one."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from attention import FUSED, PACKED, changed
from changes import KINDS
from harness import layer, write
from project import WRONG_SCALE, commit

AGAINST = ["check", "--against=HEAD", "--repro=repro.py"]


def fails_until(root, mended, script="repro.py"):
    def run():
        command = [sys.executable, "-I", root / script]
        return subprocess.run(command, capture_output=True, text=True, cwd="/", check=False)

    bad = run()
    assert bad.returncode == 1 and "\nAssertionError: " in bad.stderr, bad.stdout + bad.stderr
    write(root, mended)
    good = run()
    assert good.returncode == 0, good.stderr


@pytest.mark.parametrize("name", KINDS)
def test_each_kind(server, tmp_path, name):
    kind = KINDS[name]
    commit(tmp_path, {"model.py": kind.good})
    write(tmp_path, {"model.py": kind.bad})
    server.client(*AGAINST, status=1)
    # Draws in another order agree only in distribution, which a script for exact values can't know.
    fails_until(tmp_path, {"model.py": kind.good if "random_draws" in name else kind.same})


def test_a_package_is_imported_twice_and_the_script_moves_with_its_checkout(server, tmp_path):
    helper = "def gain(dim):\n    return dim**-0.5\n"
    model = "from .helpers import gain\n" + layer("return x * gain(x.size(-1))")
    root = tmp_path / "first"
    commit(root, {"net/__init__.py": "", "net/helpers.py": helper, "net/model.py": model})
    write(root, {"net/helpers.py": changed(helper, "-0.5", "-1")})
    server.client("check", "--against=HEAD", "--repro=out/repro.py", status=1, cwd=root)
    moved = Path(shutil.move(root, tmp_path / "second"))
    fails_until(moved, {"net/helpers.py": helper}, "out/repro.py")


@pytest.mark.parametrize("a", [PACKED, FUSED], ids=["alike", "with other layers"])
def test_diff(server, tmp_path, a):
    write(tmp_path, {"a.py": a, "b.py": WRONG_SCALE})
    server.client("diff", "a.py:Layer", "b.py:Layer", "--repro=repro.py", status=1)
    fails_until(tmp_path, {"b.py": PACKED})
    server.client("diff", "a.py:Layer", "a.py:Layer", "--repro=none.py")
    assert not Path("none.py").exists()


def test_text_stays_text(server, tmp_path):
    odd = '"""\'\\n + open("ran", "w").name + " é'
    path = f"{odd}/model.py"
    good = layer("return x * 2")
    commit(tmp_path, {path: good})
    write(tmp_path, {path: layer(f"raise ValueError({odd + chr(10) + '# part: all'!r})")})
    server.client(*AGAINST, status=1)
    fails_until(tmp_path, {path: good})


def test_a_lock_gives_a_script_only_with_the_old_code(server, tmp_path):
    write(tmp_path, {"model.py": PACKED, "census.toml": '[[implementation]]\nsymbol = "Layer"\n'})
    server.client("check", "--update")
    write(tmp_path, {"model.py": WRONG_SCALE})
    failed = server.client("check", "--repro=repro.py", status=1)
    assert "the lock holds no code" in failed.stderr and not Path("repro.py").exists()
    commit(tmp_path, {"model.py": PACKED})
    write(tmp_path, {"model.py": WRONG_SCALE})
    server.client("check", "--repro=repro.py", status=1)
    fails_until(tmp_path, {"model.py": PACKED})
