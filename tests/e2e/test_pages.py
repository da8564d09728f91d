"""The site, in a real browser."""

import http.client
import json
import re
from urllib.parse import quote, urlencode

import pytest
from selenium.common import WebDriverException
from selenium.webdriver.support.expected_conditions import staleness_of
from selenium.webdriver.support.wait import WebDriverWait

from browser import emulate, find, follow
from harness import CHECKOUT, Server, code, layer, members_of

MARKUP = "<img src=x onerror=\"document.title='hit'\">'&"


@pytest.fixture(scope="module")
def attention(server):
    done = server.client(
        "submit", CHECKOUT / "examples/attention", "--name=Attention", "--format=json"
    )
    return {member["sources"][0]["path"]: member for member in members_of(json.loads(done.stdout))}


def fetch(server, path, form=None, headers=None):
    connection = http.client.HTTPConnection(server.http)
    posted = {"Content-Type": "application/x-www-form-urlencoded"} if form else {}
    connection.request(
        "POST" if form else "GET", path, form and urlencode(form), posted | (headers or {})
    )
    response = connection.getresponse()
    response.text = response.read().decode()
    connection.close()
    return response


def test_from_the_index_to_a_decision(server, browser, attention):
    server.one(layer("return x"))
    browser.get(f"http://{server.http}/")
    assert "Layer" in find(browser, "table").text
    find(browser, "[name=q]").send_keys("atten\n")
    find(browser, "[name=q][value=atten]")
    assert "Layer" not in find(browser, "#live table").text

    follow(browser, "Attention")
    find(browser, "#bucket-1")
    assert find(browser, ".lead").text.startswith("12 implementations, ")
    follow(browser, "attention/live_dropout.py")
    assert "dropout" in find(browser, ".listing").text
    assert find(browser, ".finding").text == "stochastic"
    member_page = browser.current_url

    follow(browser, "Report a problem")
    find(browser, "textarea").send_keys("Its dropout\nis live.")
    find(browser, "[value=withdraw]").click()
    find(browser, "button").click()
    filed = find(browser, ".correction:target")
    assert "open" in filed.text and "Its dropout\nis live." in filed.text
    assert "live_dropout" in fetch(server, "/census/Attention").text

    number = filed.get_attribute("id").removeprefix("c")
    server.client("corrections", "accept", number, "--reason", "Confirmed in the source")
    browser.refresh()
    assert re.search(
        r"Accepted on [\d-]+: Confirmed in the source\nDone: withdraw",
        find(browser, ".decision").text,
    )
    assert "live_dropout" not in fetch(server, "/census/Attention").text
    browser.get(member_page)
    assert "withdrawn" in find(browser, ".alert").text
    assert browser.get_log("browser") == []


def test_the_census_page_has_every_element(server, attention):
    server.one(layer("raise KeyError('k')").replace("Layer", "Attention"), "Attention")
    text = " ".join(re.sub(r"<[^>]+>", "", fetch(server, "/census/attention").text).split())
    for pattern in [
        r"from 3 papers and 1 repository .*\(census \d{4}-\d\d-\d\d, battery \w{12}\)",
        r"1 more implementation did not run \(KeyError 1\)",
        r"Bucket 1 of 4 arg 1: rank 3, kind float, dtype float32",
        r"multi-head self-attention Family \w{12}: \d implementations, \d outputs",
        r"Cluster \w{12}: 2 implementations from 1 paper, (recorded values identical|largest diff)",
        r"\[(\S+, ){8}…\] shape \[2, 4, 8\] · float32 · Tensor",
        r"class \w{16} attention/separate.py:7 · Attention Is All You Need code sha \w{8}",
        r"init d_model=8, n_heads=2 · call x:3/float/float32; mask=None",
        r"Not compared .* raised KeyError: &apos;k&apos; at model.py:10",
        r"not equivalence.*JSON twin",
    ]:
        assert re.search(pattern, text), pattern


def test_the_json_twin_is_what_the_client_prints(server, attention):
    twin = fetch(server, "/census/ATTENTION.json")
    assert twin.getheader("Content-Type") == "application/json"
    assert json.loads(twin.text) == json.loads(
        server.client("show", "Attention", "--format=json").stdout
    )
    for name in ("Norm", "NORM"):
        server.one(layer("return x").replace("Layer", name), name)
    assert json.loads(fetch(server, "/census/NORM.json").text)["name"] == "NORM"
    unclear = fetch(server, "/census/norm")
    assert unclear.status == 404 and "Try NORM or Norm" in unclear.text


def test_a_paper_shows_its_id_until_it_has_a_title(server, browser, tmp_path):
    member = server.one(layer("return x + 9"), "Layer", "--paper=10.1/a?b")
    browser.get(f"http://{server.http}/member/{member['id']}")
    follow(browser, "10.1/a?b")
    row = find(browser, "tr:last-child").text
    assert find(browser, "h1").text == "10.1/a?b"
    assert all(
        fact in row
        for fact in ("compared", "none found", member["family"], member["output"]["digest"])
    )
    assert "A Title" not in fetch(server, "/census/Layer").text
    (tmp_path / "t.csv").write_text("id,title\ndoi:10.1/A?B,A Title\n")
    server.client("papers", "import", "t.csv", "--origin", "the publisher")
    assert "A Title" in fetch(server, "/census/Layer").text
    browser.refresh()
    assert (
        find(browser, "h1").text == "A Title" and "from the publisher" in find(browser, "main").text
    )


def test_every_page_escapes_user_text_and_fits_a_phone_in_the_dark(server, browser, attention):
    long = MARKUP + "w" * 150
    config = f"[[implementation]]\nsymbol = 'Layer'\ncensus = {json.dumps(long)}\nlicence = {json.dumps(long)}\n"
    files = {
        f"{MARKUP}.py": layer(f"raise KeyError({long!r})"),
        "ok.py": layer(f"return x * len({long!r})"),
        "census.toml": config,
    }
    flags = [
        "--repository",
        long,
        "--ref",
        long,
        "--paper",
        long,
        "--paper-title",
        long,
        "--format=json",
    ]
    done = server.client("submit", server.checkout(files), "--name=Layer", *flags)
    a, b = (member["id"] for member in members_of(json.loads(done.stdout)))
    filed = server.client(
        "corrections",
        "report",
        "--member",
        a,
        "--text",
        long,
        "--reporter",
        long,
        "--paper",
        long,
        "--format=json",
    )
    server.client("corrections", "reject", json.loads(filed.stdout)["id"], "--reason", long)

    name = quote(long, safe="")
    with_text = [
        f"/?q={name}",
        f"/census/{name}",
        f"/census/x{name}",
        f"/paper/{name}",
        f"/repository/{name}",
        "/corrections",
    ]
    with_text += [
        f"/member/{a}",
        f"/member/{b}",
        f"/diff?a={a}&b={b}",
        f"/census/{name}?a={a}",
        f"/?q={quote(MARKUP)}&a={a}",
        f"/corrections/new?member={a}",
    ]
    emulate(browser, 360, "dark")
    for path in [*with_text, "/census/Attention"]:
        browser.get(f"http://{server.http}{path}")
        assert (MARKUP in find(browser, "main").text) == (path in with_text), path
        images, overflow, background, outside = browser.execute_script(
            """const page = document.documentElement;
            const urls = performance.getEntriesByType("resource").map(entry => entry.name);
            return [document.images.length, page.scrollWidth - page.clientWidth,
                    getComputedStyle(document.body).backgroundColor,
                    urls.filter(url => !url.startsWith(location.origin))];"""
        )
        assert (images, overflow, outside) == (0, 0, []), path
        assert max(map(int, re.findall(r"\d+", background))) < 50
    emulate(browser, 1200, "light")
    browser.get_log("browser")


def test_only_this_site_can_post_the_form(server, attention):
    page = fetch(server, "/corrections/new?census=Attention")
    cookie = {"Cookie": page.getheader("Set-Cookie").split(";")[0]}
    assert "SameSite=Lax" in page.getheader("Set-Cookie")
    form = {
        "census": "Attention",
        "text": "ä" * 2000,
        "token": re.search(r'name="token" value="(\w+)', page.text)[1],
    }
    before = server.client("corrections", "list").stdout
    for fields, headers in [
        (form, {}),
        (form | {"token": ""}, {"Cookie": "census_form="}),
        (form | {"token": "0" * 64}, cookie),
        (form, cookie | {"Origin": "http://elsewhere.invalid"}),
        (form, cookie | {"Sec-Fetch-Site": "same-site"}),
    ]:
        assert fetch(server, "/corrections/new", fields, headers).status == 403
    refused = fetch(server, "/corrections/new", form | {"census": "Nothing"}, cookie)
    assert refused.status == 404 and form["text"] in refused.text
    assert fetch(server, "/corrections/new", form | {"text": b"\xff"}, cookie).status == 400
    assert server.client("corrections", "list").stdout == before
    assert (
        fetch(server, "/corrections/new", form, cookie | {"Origin": f"http://{server.http}"}).status
        == 303
    )


def send_report(browser, text):
    """As if it were pasted. Returns the reason, if the form comes back."""
    field = find(browser, "textarea")
    browser.execute_script(
        "arguments[0].select(); document.execCommand('insertText', false, arguments[1])",
        field,
        text,
    )
    find(browser, "button").click()
    # While the page changes, the driver may answer with an error of no particular kind.
    WebDriverWait(browser, 30, ignored_exceptions=[WebDriverException]).until(staleness_of(field))
    answer = find(browser, ".alert, .correction:target")
    if "alert" not in answer.get_attribute("class"):
        return ""
    assert find(browser, "textarea").get_attribute("value") == text
    return answer.text


def test_a_long_report_is_filed_whole_or_comes_back_whole(server, browser, attention):
    browser.get(f"http://{server.http}/corrections/new?census=Attention")
    assert "10001 characters, and may have 10000" in send_report(browser, "я" * 10_001)
    assert send_report(browser, "я" * 10_000) == ""
    assert find(browser, ".correction:target .prose").text == "я" * 10_000


def test_a_form_that_is_sent_again_comes_back_and_can_be_filed(server, browser, attention):
    browser.get(f"http://{server.http}/corrections/new?census=Attention")
    request_id = find(browser, "[name=request_id]").get_attribute("value")
    assert send_report(browser, "First") == ""
    browser.back()
    browser.execute_script("document.forms[0].request_id.value = arguments[0]", request_id)
    assert "sent before" in send_report(browser, "Second")
    assert send_report(browser, "Second") == ""


def test_an_open_form_outlasts_a_link_from_another_site(server, browser, attention):
    form = f"http://{server.http}/corrections/new?census=Attention"
    browser.get(form)
    first = browser.current_window_handle
    browser.switch_to.new_window()
    browser.get(f"http://{server.http.replace('127.0.0.1', 'localhost')}/")
    browser.execute_script("location = arguments[0]", form)
    find(browser, "textarea")
    browser.close()
    browser.switch_to.window(first)
    assert send_report(browser, "שלום, world!") == ""
    prose = find(browser, ".correction:target .prose")
    assert prose.value_of_css_property("direction") == "rtl"


def test_a_paper_is_removed_only_if_that_is_what_was_asked(server, browser, attention):
    browser.get(f"http://{server.http}/corrections/new?member={attention['separate.py']['id']}")
    find(browser, "[value=paper]").click()
    assert "give the paper's id" in send_report(browser, "Wrong paper")
    find(browser, "[value=no_paper]").click()
    assert send_report(browser, "No paper") == ""
    assert "Proposed: remove" in find(browser, ".correction:target").text


def test_a_refused_form_comes_back_with_its_text(tmp_path):
    with Server(tmp_path / "server", "--workers=1") as server:
        server.one(layer("return x"))
        slow = server.new_caller("slow", "read", "--requests-per-minute=1")
        slow.get("/")
        cookie = {"Cookie": "census_form=" + "0" * 64}
        form = {"token": "0" * 64, "census": "Layer", "text": "My <long> story"}
        for status, token, more in [
            (429, slow.token, ""),
            (401, "census_revoked", ""),
            (413, server.new_caller("other", "read").token, "я" * 1_000_000),
        ]:
            headers = cookie | {"Authorization": f"Bearer {token}"}
            page = fetch(server, "/corrections/new", form | {"text": form["text"] + more}, headers)
            assert page.status == status and "My &lt;long&gt; story" in page.text
            assert 'class="alert"' in page.text


def test_the_form_proposes_only_the_arguments_that_were_changed(server, browser, attention):
    browser.get(f"http://{server.http}/corrections/new?member={attention['separate.py']['id']}")
    find(browser, "textarea").send_keys("More heads")
    find(browser, "[value=rerun]").click()
    find(browser, "[name='init.n_heads']").send_keys("\b4\n")
    assert "Proposed: rerun it with init.n_heads = 4." in find(browser, ".correction:target").text


def test_a_large_census_is_paged_without_a_gap(server):
    files = {f"m{i}.py": f"class Big(:  # {i}" for i in range(203)} | {
        "ok.py": code("def Big(x):\n    return x")
    }
    members = server.examine(files, "Big")
    pages = [fetch(server, f"/census/Big?page={page}") for page in (1, 2, 3, 4)]
    shown = [re.findall(r'class="id" href="/member/(\w+)', page.text) for page in pages]
    assert [len(ids) for ids in shown] == [100, 100, 4, 0] and pages[3].status == 404
    assert 'href="/census/Big?battery=&amp;page=2">Previous' in pages[2].text
    assert {id for ids in shown for id in ids} == {member["id"] for member in members.values()}


def test_from_a_kind_of_finding_to_its_script(server, browser):
    server.one(layer(f"return (1 + x.exp()).log()  # {MARKUP}", parameters=""))
    browser.get(f"http://{server.http}/")
    follow(browser, "Findings")
    follow(browser, "breaks in half")
    assert "in float16" in find(browser, "table").text
    follow(browser, "model.py")
    assert "it takes no cache" in find(browser, "#self-checks").text
    find(browser, "summary").click()
    assert "def breaks_in_half(" in find(browser, "details pre").text
    assert MARKUP in find(browser, "main").text and browser.title != "hit"
