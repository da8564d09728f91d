"""Asking a server who is where, and importing the titles of papers."""

import csv
import hashlib
import io
import itertools
import json
import subprocess

import pytest
from census.v1 import service_pb2 as api

from attention import FUSED, PACKED, changed
from harness import BIN, layer, next_message, write
from project import WRONG_SCALE

TITLE = 'Größe, “quoted” and "plain"'


@pytest.fixture(scope="module")
def known(server):
    first = server.examine(
        {"packed.py": PACKED, "wrong.py": WRONG_SCALE}, "Layer", "--paper=arXiv:1706.03762"
    )
    return first | server.examine(
        {"fused.py": FUSED, "=cmd.py": layer("raise KeyError")},
        "Layer",
        "--paper=+1",
        "--paper-title=@SUM(1,2)",
    )


def paths(members):
    return sorted(source["path"] for member in members for source in member["sources"])


def ask(server, *flags):
    return json.loads(server.client("members", *flags, "--format=json").stdout)["members"]


def test_members_by_prefix_paper_and_repository(server, known):
    packed = known["packed.py"]
    assert paths(ask(server, "--family", packed["family"][:4].upper())) == ["fused.py", "packed.py"]
    for prefix in (packed["output"]["digest"][:5], packed["cluster_id"][:5]):
        assert paths(ask(server, "--cluster", prefix, "--name=layer")) == ["packed.py"]
    assert paths(ask(server, "--paper=1706.03762v5")) == ["packed.py", "wrong.py"]
    repository = known["fused.py"]["sources"][0]["repository"]
    assert paths(ask(server, "--repository", repository)) == ["=cmd.py", "fused.py"]
    assert paths(ask(server, "--repository", repository, "--family", packed["family"])) == [
        "fused.py"
    ]
    assert (
        "no family starts with 'xyz'" in server.client("members", "--family=xyz", status=2).stderr
    )
    assert "name a census, a cluster" in server.client("members", status=2).stderr


def test_an_ambiguous_prefix_lists_its_candidates(server):
    # Seventeen ids can't all start with another digit.
    files = {f"m{i}.py": layer(f"return x * {i + 2}").replace("Layer", "Many") for i in range(17)}
    families = sorted(member["family"] for member in server.examine(files, "Many").values())
    a, b = next(pair for pair in itertools.pairwise(families) if pair[0][0] == pair[1][0])
    complaint = server.client("members", "--name=Many", "--family", a[0], status=2).stderr
    assert "more than one family" in complaint and a in complaint and b in complaint


def test_match_finds_the_family_and_stores_nothing(server, known, tmp_path):
    mine = changed(PACKED, "q @ k.mT", "q.matmul(k.mT)").replace("Layer", "Mine")
    write(tmp_path, {"mine.py": mine, "other.py": layer("return x.cos() + 7")})
    before = server.client("list", "--format=json").stdout
    found = json.loads(server.client("match", "mine.py:Mine", "--format=json").stdout)
    assert paths(found["matches"]) == ["fused.py", "packed.py"]
    assert found["member"]["reference"] == "multi-head self-attention"
    assert server.client("match", "other.py:Layer").stdout.startswith("0 matches")
    assert server.client("list", "--format=json").stdout == before
    upload = api.FindMissingFilesRequest(sha256s=[hashlib.sha256(mine.encode()).hexdigest()])
    assert server.stub.FindMissingFiles(upload).sha256s == upload.sha256s


def test_diff_takes_a_reference(server, tmp_path):
    write(tmp_path, {"m.py": layer("return F.gelu(x, approximate='tanh')")})
    server.client("diff", "m.py:Layer", "reference:gelu (tanh approximation)")
    assert (
        "references.py"
        in server.client("diff", "m.py:Layer", "reference:GELU (erf)", status=1).stdout
    )


def test_csv_keeps_text_from_becoming_a_formula(server, known):
    for command in (["show", "Layer"], ["members", "--name=Layer"]):
        rows = {
            row["path"]: row
            for row in csv.DictReader(io.StringIO(server.client(*command, "--format=csv").stdout))
        }
        assert rows["packed.py"]["family"] == known["packed.py"]["family"]
        assert (rows["'=cmd.py"]["paper"], rows["'=cmd.py"]["paper_title"]) == ("'+1", "'@SUM(1,2)")
    assert server.client("list", "aye", "--format=csv").stdout.splitlines()[1].startswith("Layer,")


def test_watch_prints_changes_from_now_on(server):
    source = layer("return x * {}").replace("Layer", "Watched")
    root = server.checkout({"m.py": source.format(1)})
    server.client("submit", root, "--name=Watched")
    command = [BIN / "census", "watch", "watched", "--server", server.address, "--format=json"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as watcher:
        try:
            assert "watching Watched" in next_message(watcher)
            server.client("submit", write(root, {"m.py": source.format(2)}), "--name=Watched")
            events = [json.loads(watcher.stdout.readline()) for _ in range(2)]
        finally:
            watcher.kill()
    assert [event["change"]["kind"] for event in events] == [
        "CHANGE_KIND_LEFT",
        "CHANGE_KIND_JOINED",
    ]


QUOTED = '"Größe, “quoted”\n and ""plain"""'


@pytest.mark.parametrize(
    "content",
    [
        f"id,title\n1706.03762,{QUOTED}\n".encode(),
        f"\r\nTitle;Year;arXiv ID\r\n{QUOTED};2017;1706.03762\r\n;;\r\n".encode("utf-8-sig"),
        f"My papers, 2026\rpaper_id\ttitle\r1706.03762\t{QUOTED}".encode("utf-16"),
        f"sep=;\nid; title\n1706.03762; {QUOTED}\n9;\n".encode("cp1252"),
        (json.dumps({"id": "arXiv:1706.03762", "title": TITLE, "authors": []}) + "\r\n\r\n").encode(
            "utf-8-sig"
        ),
        json.dumps([{"id": "1706.03762", "title": TITLE}], indent=2).encode(),
    ],
)
def test_titles_are_read_as_people_save_them(server, known, tmp_path, content):
    write(
        tmp_path, {"old.csv": "id,title,origin\n1706.03762,Old,a catalogue\n", "list.txt": content}
    )
    for file, expected in [("old.csv", ("Old", "a catalogue")), ("list.txt", (TITLE, "list.txt"))]:
        assert server.client("papers", "import", file).stdout == "Imported 1 title.\n"
        paper = ask(server, "--paper=1706.03762")[0]["sources"][0]["paper"]
        assert (paper["title"], paper["origin"]) == expected


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("1706.03762,Title\n", "columns named 'id' and 'title'"),
        ("id;title\n1706,0376;A\n", "list:2: the id 1706,0376 was saved as a number"),
        ("id,title\n2010.11929,A\n2010.1192,B\n", "list:3: the id 2010.1192 was saved as a number"),
        ("id,title\n704.0001,A\n", "list:2: the id 704.0001 was saved as a number"),
        ('id,title\n1,"A\n2,B\n3,"C"\n', "list:2: a quote is never closed"),
        ('id,title\n1,"A\n2,B"\n', "list:2: a quote is never closed"),
        ("id,title\n1,A\n2,B, and C\n", "list:3: this row has more cells"),
        ('id,title\n1,"A\nB"\n2,"C\n', "list:4: a quote is never closed"),
        (
            '{"id": "1", "title": "A"}\n{"id": 1706.0376, "title": "B"}',
            "list:2: put the id in quotes",
        ),
        ('{"id": "1", "title": "A"}\n{"title": "B"}', "list:2: this paper has no id"),
        ('{"id": "1", "title": "A"}\n{"id"', "list:2: this is not valid JSON"),
    ],
)
def test_a_bad_list_names_its_line(server, tmp_path, content, complaint):
    write(tmp_path, {"list": content})
    assert complaint in server.client("papers", "import", "list", status=2).stderr


@pytest.mark.parametrize(
    ("paper", "content", "title"),
    [
        ("10.1000/a", "id,doi,title\n1,10.1000/a,By its DOI\n", "By its DOI"),
        ("10.1000/c", "id,doi,title\n1,10.1000/c,Kept\n2,,\n", "Kept"),
        ("2001.00001", 'id\ttitle\n2001.00001\t"Why?" A study\n', '"Why?" A study'),
        ("2001.00002", 'id\ttitle\n2001.00002\t"Open\n2001.00003\tShut"\n', '"Open'),
        ("doi:10.1000/B", "id,title\nhttp://dx.doi.org/10.1000/b,Linked\n", "Linked"),
    ],
)
def test_a_title_reaches_its_paper_as_it_was_written(server, tmp_path, paper, content, title):
    server.one(layer("return x"), "Layer", "--paper", paper)
    server.client("papers", "import", write(tmp_path, {"list": content}) / "list")
    sources = ask(server, "--paper", paper)[0]["sources"]
    assert [s["paper"]["title"] for s in sources if s["paper"]["id"] == paper] == [title]


def test_a_rows_number_is_no_id_where_its_doi_is_left_off(server, tmp_path):
    write(tmp_path, {"list": "id,title,doi\n1,Whole,10.1000/d\n2,Short\n"})
    assert "has no id" in server.client("papers", "import", "list", status=2).stderr


def test_a_refused_import_stores_nothing(server, tmp_path):
    server.one(layer("return x * 30"), "Layer", "--paper=p0")
    rows = "".join(f"p{i},Title {i}\n" for i in range(30_000))
    write(tmp_path, {"list": f"id,title\n{rows}last,{'long' * 999}\n"})
    assert "is longer than" in server.client("papers", "import", "list", status=2).stderr
    assert ask(server, "--paper=p0")[0]["sources"][0]["paper"]["title"] == ""
