"""A member's page, and the lists that lead to it."""

import json
from urllib.parse import quote

from census.v1 import service_pb2 as api

from browser import find, follow, texts
from harness import Server, code, layer, members_of


def first_line(browser):
    return int(find(browser, "#source .listing span").get_attribute("data-line"))


def test_it_lists_its_family_explains_its_call_and_shows_its_helpers(server, browser):
    files = {
        "direct.py": code("def triple(x):\n    return x * 3"),
        "indirect.py": "from tools import scaled\ndef triple(x):\n    return scaled(x, 3)",
        "tools.py": "def unused():\n    pass\ndef scaled(x, factor):\n    return x * factor",
    }
    member = server.examine(files, "triple")["indirect.py"]
    browser.get(f"http://{server.http}/member/{member['id']}")
    assert member["description"] in find(browser, ".lead").text
    assert "direct.py:5" in find(browser, "#family li").text
    assert "x:3/float/float32\nis an array with 3 axes" in find(browser, "#arguments").text
    helpers = find(browser, "#helpers").text
    assert "tools.py:3\ndef scaled(x, factor):" in helpers and "unused" not in helpers
    follow(find(browser, "#family"), member["family"])
    assert "indirect.py" in find(browser, ".card:target").text


def test_each_copy_has_its_own_line_numbers_and_all_can_be_reached(server, browser):
    source = "def shifted(x):\n    return x + 7"
    files = {f"copy{i}.py": "\n" * 10 * i + source for i in range(8)}
    server.examine(files, "shifted")
    browser.get(f"http://{server.http}/census/shifted")
    follow(find(browser, ".member"), "copy3.py:31")
    assert first_line(browser) == 31 and "copy3.py" in find(browser, "h1").text

    browser.back()
    follow(browser, "and 3 more")
    assert len(texts(browser, "#source li")) == 8
    browser.get(find(browser, "#source li:last-child > a:last-child").get_attribute("href"))
    assert find(browser, "#source figcaption").text.endswith(f".py:{first_line(browser)}")


def test_the_listing_is_of_the_copy_whose_line_a_failure_names(server, browser):
    source = "def broken(x):\n    raise KeyError('k')"
    for padding in (0, 20, 40):
        member = server.one("\n" * padding + source, "broken")
    browser.get(f"http://{server.http}/member/{member['id']}")
    assert first_line(browser) + 1 == member["failure"]["location"]["line"]
    follow(browser, "show this copy")
    assert f"model.py:{member['failure']['location']['line'] - 1}" in find(browser, "#cited").text


def test_a_superseded_member_keeps_its_file_and_leads_to_its_successor(server, browser):
    flags = ["--name=Layer", "--repository=evolving", "--format=json"]
    root = server.checkout({"blocks.py": layer("return x * dim_of(x)") + "dim_of = len\n"})
    [old] = members_of(json.loads(server.client("submit", root, *flags).stdout))
    report = ["--member", old["id"], "--text=Wider", "--rerun=init.dim = 12", "--format=json"]
    filed = json.loads(server.client("corrections", "report", *report).stdout)
    server.client("corrections", "accept", filed["id"], "--reason=It is")
    [correction] = server.stub.ListCorrections(api.ListCorrectionsRequest()).corrections
    [new] = server.results(correction.decision.submission_ids[0])

    described = server.stub.GetMember(api.GetMemberRequest(id=old["id"]))
    assert described.successor_ids == [new.id] and described.definition_source.path == "blocks.py"
    for page in (f"/member/{old['id']}", "/corrections"):
        browser.get(f"http://{server.http}{page}")
        follow(find(browser, ".successors"), new.id)
        assert "dim=12" in find(browser, "#arguments").text
    browser.get(f"http://{server.http}/member/{old['id']}")
    assert "evolving/blocks.py:5" in find(browser, "h1").text


def test_search_finds_a_file_a_class_and_a_repository(server, browser):
    root = server.checkout({"nets/größe.py": code("def LlamaGate(x):\n    return -x")})
    flags = ["--name=Gate", "--alias=LlamaGate", "--repository=Zoo", "--ref=trunk"]
    server.client("submit", root, *flags)
    for query in ("größe", "llamagate", "zoo", "Zoo/nets/größe.py:5"):
        browser.get(f"http://{server.http}/")
        find(browser, "[name=q]").send_keys(query + "\n")
        assert "Zoo/nets/größe.py:5 as LlamaGate in Gate" in find(browser, "#sources").text
        assert find(browser, "#total").text.startswith("1 source,")
    follow(browser, "All of this repository")
    assert find(browser, "h1").text == "Zoo"
    for query in ("trunk", "%", "/", "z_o"):
        assert ("größe.py" in server.get(f"/?q={quote(query)}").text) == (query == "/")


def test_a_repository_is_listed_by_path_with_refs_submitters_and_a_total(browser, tmp_path):
    with Server(tmp_path / "server", "--workers=1", "--public-read") as server:
        ada = server.new_caller("ada", "submit")
        files = {f"m{i:03}.py": f"class Big(:  # {i}" for i in range(103)}
        ada.client("submit", ada.checkout(files), "--name=Big", "--repository=r", "--ref=v2")
        browser.get(f"http://{server.http}/repository/r")
        assert find(browser, "#total").text.startswith("103 sources")
        assert "ref v2\nby ada" in find(browser, "tr:last-child").text
        first = texts(browser, ".sample a:first-child")
        follow(browser, "Next")
        find(browser, "[rel=prev]")
        assert first + texts(browser, ".sample a:first-child") == [f"r/{path}" for path in files]
        follow(browser, "Previous")
        find(browser, "[rel=next]")
        assert texts(browser, ".sample a:first-child") == first


def test_the_page_that_asks_for_a_token_says_where_it_goes(tmp_path):
    with Server(tmp_path / "server", "--workers=1") as server:
        server.new_caller("ada", "read")
        page = server.get("/")
        assert page.status == 401 and "paste your token as the password" in page.text
        assert "Authorization: Bearer" in page.text
