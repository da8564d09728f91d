"""A census shows each repository as it was last submitted."""

import json
from pathlib import Path

import pytest
from census.v1 import service_pb2 as api

from harness import write
from project import commit, git


class Census:
    """One of the server's censuses, for one test alone."""

    def __init__(self, server, name):
        self.server, self.name = server, name

    def code(self, factor, name=None):
        return f"import torch\ndef {name or self.name}(x: torch.Tensor):\n    return x * {factor}\n"

    def submit(self, *words, **options):
        return self.server.client("submit", *words, "--all", **options)

    def sources(self):
        members = self.server.stub.ListMembers(api.ListMembersRequest(census=self.name)).members
        return [source for member in members for source in member.sources]

    def listed(self, *fields):
        values = [tuple(getattr(source, field) for field in fields) for source in self.sources()]
        return sorted(value if len(fields) > 1 else value[0] for value in values)


@pytest.fixture
def entries(server, tmp_path):
    own = Census(server, tmp_path.name)
    yield own
    # Frees the repositories' names for the next test.
    for line in server.client("submissions").stdout.splitlines():
        server.client("admin", "delete", line.split()[0])


def test_folders_of_one_name_stay_apart_whatever_else_is_in_the_command(entries, tmp_path):
    write(tmp_path, {"a/model/m.py": entries.code(2), "b/model/m.py": entries.code(3)})
    entries.submit("a/model")
    assert "so this one is b/model" in entries.submit("b/model").stderr
    write(tmp_path, {"a/model/m.py": entries.code(4), "b/model/m.py": entries.code(5)})
    entries.submit("b/model", "a/model")
    entries.submit("m.py", cwd="b/model")
    assert entries.listed("repository") == ["b/model", "model"]


def test_clones_of_one_origin_are_one_repository_and_a_fork_is_another(entries, tmp_path):
    origins = {
        "first/net": "https://user:secret@example.invalid/Lab/net.git",
        "second/renamed": "git@example.invalid:lab/net",
        "third/net": "https://example.invalid/other/net",
    }
    for factor, (folder, origin) in enumerate(origins.items()):
        commit(tmp_path / folder, {"m.py": entries.code(factor)})
        git("remote", "add", "origin", origin, cwd=folder)
        entries.submit(folder)
    heads = [git("rev-parse", "HEAD", cwd=folder) for folder in origins]
    assert entries.listed("repository", "commit") == [("net", heads[1]), ("third/net", heads[2])]


def test_a_clone_of_a_local_checkout_is_that_repository_and_not_its_neighbour(entries, tmp_path):
    for factor, name in enumerate(("one", "two")):
        commit(tmp_path / name, {"m.py": entries.code(factor)})
        git("clone", "--quiet", f"{name}/", f"clones/{name}")
        entries.submit(f"clones/{name}")
    entries.submit("one")
    assert entries.listed("repository") == ["one", "two"]


def test_a_folder_stays_itself_as_it_becomes_a_checkout_and_gets_an_origin(entries, tmp_path):
    root = write(tmp_path / "net", {"m.py": entries.code(2)})
    entries.submit(root)
    commit(root, {"m.py": entries.code(3)})
    entries.submit(root)
    git("remote", "add", "origin", "https://example.invalid/net", cwd=root)
    head = commit(root, {"m.py": entries.code(4)})
    entries.submit(root)
    assert entries.listed("repository", "ref", "commit") == [("net", "main", head)]


def test_an_entry_without_an_identity_is_superseded_only_by_its_own_checkout(entries, tmp_path):
    first = commit(tmp_path / "own/net", {"m.py": entries.code(2)})
    request = entries.server.request({"m.py": entries.code(2)}, entries.name, "net")
    request.repositories[0].ref, request.repositories[0].commit = "main", first
    entries.server.events(entries.server.stub.Submit(request).submission.id)

    other = commit(tmp_path / "other/net", {"m.py": entries.code(3)})
    second = commit(tmp_path / "own/net", {"m.py": entries.code(4)})
    entries.submit(write(tmp_path / "plain/net", {"m.py": entries.code(5)}))
    entries.submit("other/net")
    entries.submit("own/net")
    commits = {"net": second, "other/net": other, "plain/net": ""}
    assert entries.listed("repository", "commit") == sorted(commits.items())


def test_detached_heads_replace_neither_each_other_nor_the_branch(entries, tmp_path):
    base = commit(tmp_path, {"m.py": entries.code(2)})
    entries.submit(".")
    heads = []
    for factor in (3, 4):
        git("switch", "--quiet", "--detach", base)
        heads.append(commit(tmp_path, {"m.py": entries.code(factor)}))
        entries.submit(".")
    assert entries.listed("ref") == sorted(["main", *heads])


@pytest.mark.parametrize("form", ["--ref-format=reftable", "--object-format=sha256"])
def test_newer_forms_of_checkout_have_branches_too(entries, tmp_path, form):
    git("init", "--quiet", "--initial-branch=main", form)
    first = commit(tmp_path, {"m.py": entries.code(2)})
    entries.submit(".")
    git("switch", "--quiet", "--create", "topic")
    second = commit(tmp_path, {"m.py": entries.code(3)})
    entries.submit(".")
    assert entries.listed("ref", "commit") == [("main", first), ("topic", second)]
    entries.server.client("check", "--against=main", status=1)


def test_what_is_deleted_moved_or_renamed_leaves_and_comes_back_with_a_deletion(entries, tmp_path):
    paths = ["deleted.py", "moved.py", "renamed.py", "stays.py"]
    write(tmp_path, {path: entries.code(factor) for factor, path in enumerate(paths)})
    entries.submit(".")
    Path("deleted.py").unlink()
    Path("moved.py").rename("there.py")
    write(tmp_path, {"renamed.py": entries.code(2, "another")})
    assert "retired 3 earlier sources" in entries.submit(".").stderr
    assert entries.listed("path") == ["stays.py", "there.py"]
    entries.server.client("admin", "delete", entries.sources()[0].submission_id)
    assert entries.listed("path") == paths


def test_only_what_a_submission_covered_can_leave(entries, tmp_path):
    commit(tmp_path, {"a.py": entries.code(2), "b.py": entries.code(3) + entries.code(4, "other")})
    entries.submit(".")
    entries.submit("a.py")
    entries.server.client("submit", ".", "--name=other")
    git("switch", "--quiet", "--create", "topic")
    Path("b.py").unlink()
    entries.submit(".")
    assert entries.listed("ref", "path") == [("main", "a.py"), ("main", "b.py"), ("topic", "a.py")]


@pytest.mark.parametrize("naming", [[], ["--repository=whole"]], ids=["config", "flag"])
def test_a_part_under_the_name_of_the_whole_retires_only_its_own(entries, tmp_path, naming):
    files = {"top.py": entries.code(2), "part/a.py": entries.code(3), "part/b.py": entries.code(4)}
    root = tmp_path / "whole"
    if naming:
        commit(root, files)
    else:
        write(root, files | {"census.toml": 'version = 1\n[repository]\nname = "whole"\n'})
    entries.submit(".", cwd=root)
    entries.submit("part", *naming, cwd=root)
    assert entries.listed("path") == ["a.py", "b.py", "part/a.py", "part/b.py", "top.py"]
    (root / "part/b.py").unlink()
    entries.submit("part", *naming, cwd=root)
    assert entries.listed("path") == ["a.py", "part/a.py", "part/b.py", "top.py"]
    entries.submit(".", cwd=root)
    assert entries.listed("path") == ["a.py", "part/a.py", "top.py"]
    assert set(entries.listed("repository")) == {"whole"}
    entries.server.client("retire", "whole")
    assert entries.sources() == []


def test_what_a_clone_has_not_checked_out_stays(entries, tmp_path):
    commit(tmp_path / "inner", {"m.py": entries.code(2)})
    root = tmp_path / "outer"
    paths = ["far/deep/m.py", "near/deleted.py", "near/m.py"]
    commit(root, {path: entries.code(3) for path in paths})
    git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", "../inner", cwd=root)
    commit(root, {})
    entries.submit(root)
    git("clone", "--quiet", "outer", "clone")
    git("sparse-checkout", "set", "near", cwd="clone")
    Path("clone/near/deleted.py").unlink()
    entries.submit("clone")
    assert entries.listed("path") == ["far/deep/m.py", "inner/m.py", "near/m.py"]


def test_a_folder_that_has_lost_all_its_files_leaves_whole(entries, tmp_path):
    entries.submit(write(tmp_path, {"a.py": entries.code(2)}))
    Path("a.py").unlink()
    assert "retired 1 earlier source" in entries.submit(".").stderr
    assert entries.sources() == []


def test_a_ref_can_be_retired(entries, tmp_path):
    root = write(tmp_path / "net", {"m.py": entries.code(2)})
    for ref in ("main", "topic"):
        entries.submit(root, "--ref", ref)
    assert "net  topic  1 source" in entries.server.client("repositories").stdout
    assert "main, topic" in entries.server.client("retire", "net", status=2).stderr
    assert "named 'nett'" in entries.server.client("retire", "nett", status=2).stderr
    entries.server.client("retire", "net", "--ref=topic")
    assert entries.listed("ref") == ["main"]


def test_code_that_is_not_committed_is_marked(entries, tmp_path):
    importing = "from helper import K\n" + entries.code("K")
    files = {"clean.py": entries.code(2), "edited.py": entries.code(3), "imports.py": importing}
    head = commit(tmp_path, files | {"helper.py": "K = 4"})
    write(tmp_path, {"edited.py": entries.code(5), "new.py": entries.code(6), "helper.py": "K = 7"})
    entries.submit(".")
    dirty = dict.fromkeys(["edited.py", "imports.py", "new.py"], head + "-dirty")
    assert dict(entries.listed("path", "commit")) == {"clean.py": head} | dirty


def test_a_file_that_cannot_be_read_is_named_and_its_entry_stays(entries, tmp_path):
    notebook = json.dumps({"cells": [{"cell_type": "code", "source": entries.code(2)}]})
    write(tmp_path, {"n.ipynb": notebook, "wide.py": entries.code(3), "ok.py": entries.code(4)})
    entries.submit(".")
    write(tmp_path, {"n.ipynb": notebook[:-9], "wide.py": entries.code(3).encode("utf-16")})
    said = entries.submit(".").stderr
    assert "n.ipynb: this notebook is damaged" in said and "wide.py: this text is in UTF-16" in said
    assert entries.listed("path") == ["n.ipynb", "ok.py", "wide.py"]


def test_a_notebook_is_read_whatever_numbers_its_outputs_have(entries, tmp_path):
    outputs = [{"data": {"y": [float("nan"), float("-inf"), float("inf")]}}]
    cell = {"cell_type": "code", "source": entries.code(2) + "# NaN", "outputs": outputs}
    entries.submit(write(tmp_path, {"n.ipynb": json.dumps({"cells": [cell]}, indent=1)}))
    assert entries.listed("path") == ["n.ipynb"]


def test_what_git_tracks_is_never_ignored(entries, tmp_path):
    commit(tmp_path / "inner", {"models/in_submodule.py": entries.code(2)})
    root = tmp_path / "outer"
    commit(root, {".gitignore": "models/\n", "models/ignored.py": entries.code(3)})
    git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", "../inner", cwd=root)
    write(root, {"models/forced.py": entries.code(4)})
    git("add", "--force", "models/forced.py", cwd=root)
    git("update-index", "--split-index", cwd=root)
    entries.submit(root)
    assert entries.listed("path") == ["inner/models/in_submodule.py", "models/forced.py"]


def test_reading_a_checkout_runs_none_of_its_programs(entries, tmp_path):
    commit(tmp_path, {"m.py": entries.code(2), ".gitattributes": "*.py filter=mine"})
    for key in ("filter.mine.clean", "core.fsmonitor"):
        git("config", key, f"touch {tmp_path}/ran; cat")
    write(tmp_path, {"m.py": entries.code(3)})
    entries.submit(".")
    assert entries.sources()[0].commit.endswith("-dirty") and not Path("ran").exists()
