"""Which YAML, JSON and TOML files the client sends with the code."""

import hashlib
import json
import textwrap
import uuid

import pytest
from census.v1 import service_pb2 as api

from harness import census, layer, write
from project import check, commit, git

MODEL = layer("return x * 2")


def marked(names):
    """Files whose texts no other test has sent."""
    return {name: f'{{"mark": "{uuid.uuid4()}"}}' for name in names}


def sent(server, root, files, *paths):
    """The names of those of the files that reach the server, and what the client warns of."""
    done = server.client("submit", *(paths or [root]), "--name=Layer", "--detach")
    hashes = {hashlib.sha256(text.encode()).hexdigest(): name for name, text in files.items()}
    missing = server.stub.FindMissingFiles(api.FindMissingFilesRequest(sha256s=hashes)).sha256s
    return {name for sha, name in hashes.items() if sha not in missing}, done.stderr


def test_only_what_a_string_names_is_sent(server, tmp_path):
    named = marked(
        [
            "configs/root.yaml",
            "net/beside.json",
            "net/conf/deep/joined.toml",
            "configs/up.yml",
            "net/formatted.yaml",
            "configs/cell.yaml",
        ]
    )
    others = marked(["configs/other.yaml", "comment.yaml", "doc.yaml", "unrelated/beside.json"])
    naming = """
        '''Reads "doc.yaml".'''
        A = "./configs/root.yaml"  # It's no longer "comment.yaml".
        B = Path(__file__).with_name('beside.json')
        C = os.path.join(HERE, "conf", "deep", "joined.toml")
        D = HERE / "../configs/up.yml"
        E = f"{HERE}/formatted.yaml"
    """
    cell = {"cell_type": "code", "source": ['open("configs/cell.yaml")']}
    sources = {
        "net/model.py": MODEL,
        "net/paths.py": textwrap.dedent(naming),
        "try.ipynb": json.dumps({"cells": [cell]}),
    }
    commit(tmp_path, sources | named | others)
    assert sent(server, tmp_path, named | others)[0] == set(named)


def test_a_lone_file_brings_only_what_it_and_its_imports_name(server, tmp_path):
    files = marked(["own.yaml", "imported.yaml", "trainers.yaml"])
    sources = {
        "model.py": "import paths\nOWN = 'own.yaml'\n" + MODEL,
        "paths.py": "PATH = 'imported.yaml'",
        "train.py": "PATH = 'trainers.yaml'",
    }
    commit(tmp_path, sources | files)
    assert sent(server, tmp_path, files, "model.py")[0] == {"own.yaml", "imported.yaml"}


@pytest.mark.parametrize("in_git", [True, False])
def test_what_may_be_private_stays(server, tmp_path, in_git):
    root, mark = tmp_path / "repository", uuid.uuid4()
    files = marked(["plain.yaml", "ignored.yaml", "secrets.yaml", ".hidden/a.json", "new.yaml"])
    files |= {
        "large.json": f'["{mark}"' + ", 0" * 30_000 + "]",
        "password.toml": f"# {mark}",
        "database.yaml": f"db:\n  password: hunter2\n# {mark}",
        "nested.yaml": f"api_keys:\n  wandb: hunter2\n# {mark}",
        "lines.toml": f'password = """\nhunter2"""\n# {mark}',
        "mysql.yaml": f"mysql_pass: hunter2\n# {mark}",
        "second.yaml": f"db2pass: hunter2\n# {mark}",
        "address.toml": f'url = "postgres://me:hunter2@db/x"\n# {mark}',
        "kaggle.json": f'{{"username": "me", "key": "{mark.hex}"}}',
        "text.yaml": f"pad_token: <pad>\nkey_dim: 8\nkey: image\napi_key: null\n"
        f"tokenizer: microsoft/deberta-v3-base\nsecret_size: 100\n# {mark}",
    }
    outside = marked(["outside.yaml"])
    write(tmp_path, outside)
    write(root, files | {"model.py": f"PATHS = {[*files, *outside]}\n{MODEL}"})
    write(root, {".gitignore": "ignored.yaml\n"})
    (root / "outside.yaml").symlink_to(tmp_path / "outside.yaml")
    if in_git:
        commit(root, {})
        git("rm", "--cached", "new.yaml", cwd=root)
    arrived, warnings = sent(server, root, files | outside)
    assert arrived == {"plain.yaml", "text.yaml"} | (set() if in_git else {"new.yaml"})
    assert "large.json is named in the code, but is not sent: it is over 64 KiB" in warnings
    assert "database.yaml is named in the code, but is not sent: it may hold cred" in warnings
    assert ("git doesn't track it" in warnings) == in_git


def test_a_changed_file_is_a_change_of_the_code_that_names_it(server, tmp_path):
    sources = {
        "paths.py": "PATH = 'configs/base.yaml'\nGAIN = 2\n",
        "reader.py": "from paths import PATH\n" + layer("return x * len(PATH)"),
        "other.py": "from paths import GAIN\n" + layer("return x * GAIN"),
    }
    commit(tmp_path, sources | {"configs/base.yaml": "a: 1", "configs/unnamed.yaml": "a: 1"})
    write(tmp_path, {"configs/unnamed.yaml": "a: 2"})
    assert "No implementation has changed" in census("check", "--against=HEAD").stdout
    write(tmp_path, {"configs/base.yaml": "a: 2"})
    assert set(check(server, "--against=HEAD", status=0)) == {"reader.py:Layer"}
