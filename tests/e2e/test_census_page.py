"""A census's page leads with the answer, and from there to its members and their diffs."""

import re

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from browser import emulate, find, follow, texts
from harness import code, layer, write

BODIES = {
    "gelu": "F.gelu(x)",
    "by_erf": "x * 0.5 * (1 + torch.erf(x / math.sqrt(2)))",
    "by_name": "F.gelu(input=x)",
    "again": "F.gelu(x, approximate='none')",
    "tanh": "F.gelu(x, approximate='tanh')",
    "cosine": "x.cos()",
    "flipped": "-x.flip(0)",
}


def function(name, body):
    return code(f"def {name}(x):\n    return {body}")


@pytest.fixture(scope="module")
def acts(server):
    files = {f"{name}/model.py": function("act", body) for name, body in BODIES.items()}
    members = server.examine(files, "act")
    return {path.removesuffix("/model.py"): member for path, member in members.items()}


def card(browser, member):
    return find(browser, f"#member-{member['id']}")


def headings(browser):
    return [heading.split()[0] for heading in texts(browser, "h2")]


def test_it_leads_with_the_answer_and_the_families(server, browser, acts):
    browser.get(f"http://{server.http}/census/act")
    answer = find(browser, ".answer").text
    assert answer.startswith("Most implementations, 4 of 7, are in one family: GELU")
    assert answer in " ".join(server.client("show", "act").stdout.split())
    # Its only findings are probably no fault.
    assert acts["flipped"]["findings"] and headings(browser) == ["Families", "Method", "Bucket"]
    assert texts(browser, "#families .size") == ["4", "1", "1", "1"]
    assert acts["cosine"]["description"] in texts(browser, "#families a")
    assert "no weights" in find(browser, "#families li").text
    find(browser, "#families a").click()
    assert "by_erf/model.py" in find(browser, ".card:target").text


def test_findings_follow_the_families_and_lead_to_all_that_have_them(server, browser):
    sources = [*(layer(f"return F.dropout(x, 0.{i + 1})") for i in range(6)), layer("return x")]
    files = {f"m{i}.py": source.replace("Layer", "Noisy") for i, source in enumerate(sources)}
    server.examine(files, "Noisy")
    server.one(sources[0])
    browser.get(f"http://{server.http}/census/Noisy")
    assert headings(browser) == ["Families", "Findings", "Method", "Bucket"]
    assert re.match(r"6\nstochastic\n\w+/m\d.py:5: ", find(browser, "#findings li").text)
    follow(find(browser, "#findings"), "and 1 more")
    find(browser, ".sample")
    assert [row.endswith("in Noisy") for row in texts(browser, ".sample")] == [True] * 6


def test_any_two_members_are_compared_without_typing_an_id(server, browser, acts):
    for second, verdict in [("by_erf", "Verdict: the same"), ("cosine", "Verdict: different")]:
        browser.get(f"http://{server.http}/census/act")
        follow(card(browser, acts["gelu"]), "Compare")
        assert "gelu/model.py" in find(browser, ".picker").text
        follow(card(browser, acts[second]), "Compare with this")
        assert f"{second}/model.py" in find(browser, ".sides").text
        assert find(browser, "h1").text.startswith(verdict)


def test_the_second_member_may_be_in_another_census(server, browser, acts):
    server.examine({"elsewhere.py": function("wave", "torch.cos(x)")}, "wave")
    browser.get(f"http://{server.http}/member/{acts['cosine']['id']}")
    follow(browser, "Compare with another")
    find(browser, ".picker [name=q]").send_keys("elsewhere\n")
    follow(find(browser, "#sources"), "Compare with this")
    assert "elsewhere.py" in find(browser, ".sides").text
    assert find(browser, "h1").text == "Verdict: the same"


def test_the_hex_beside_a_file_is_the_id_that_diff_takes(server, browser, acts):
    browser.get(f"http://{server.http}/census/act")
    assert set(texts(browser, ".member .id")) == {member["id"] for member in acts.values()}


def test_a_diff_shows_which_weights_correspond(server, browser):
    members = server.examine(
        {
            f"{name}.py": layer(f"return self.{name}(x)", f"self.{name} = nn.Linear(dim, dim)")
            for name in ("left", "right")
        }
    )
    a, b = members["left.py"]["id"], members["right.py"]["id"]
    browser.get(f"http://{server.http}/diff?a={a}&b={b}")
    assert "left.weight in A is right.weight in B" in find(browser, "#weights").text
    assert "left.weight in A is right.weight in B" in server.client("diff", a, b).stdout


def test_match_says_what_is_nearest_when_nothing_is_equal(server, acts, tmp_path):
    write(tmp_path, {"own.py": function("own", "F.gelu(x).clamp(max=20)")})
    report = server.client("match", "own.py:own").stdout
    assert re.search(rf"At distance 0.0\d, family {acts['gelu']['family']} of act: GELU", report)
    assert "yours differs: " in report


def test_a_family_counts_only_its_share_of_a_cluster(server, browser):
    # They part only on large inputs, so they are one cluster.
    bodies = ["x.clamp(max=8)", "x * 1", "x + 0"]
    members = server.examine({f"m{i}.py": function("cap", b) for i, b in enumerate(bodies)}, "cap")
    browser.get(f"http://{server.http}/census/cap")
    lone = find(browser, f"#family-{members['m0.py']['family']}").text
    assert "1 implementation here. The cluster has 2 more elsewhere" in lone
    assert "3 implementations" not in lone


def test_a_member_that_was_not_compared_shows_the_next_step(server, browser):
    files = {
        "lacks.py": "import absent_kernels\n" + function("stuck", "absent_kernels.run(x)"),
        "raises.py": function("stuck", "x.no_such_method()"),
    }
    members = server.examine(files, "stuck")
    for pages in [
        dict.fromkeys(files, "/census/stuck"),
        {path: f"/member/{member['id']}" for path, member in members.items()},
    ]:
        browser.get(f"http://{server.http}{pages['lacks.py']}")
        assert "submit or install absent_kernels" in find(browser, "div.next").text
        browser.get(f"http://{server.http}{pages['raises.py']}")
        for summary in browser.find_elements(By.CSS_SELECTOR, ".next summary"):
            summary.click()
        assert any('path = "raises.py"\ncall.x' in text for text in texts(browser, ".next pre"))


def test_the_picture_names_its_rows_and_puts_near_families_together(server, browser, acts):
    browser.get(f"http://{server.http}/census/act")
    labels = texts(browser, ".distances th[scope=row] a")
    assert len(set(labels)) == 4 and "GELU" in labels[0] and "GELU" in labels[1]
    near, *far = map(float, texts(browser, ".distances tr:nth-child(2) td a"))
    assert near < 0.3 <= min(far)
    find(browser, ".distances td a").click()
    assert "gelu" in find(browser, ".culprit").text
    assert find(browser, "h1").text == "Verdict: different"


def test_a_full_picture_fits_a_phone_and_takes_no_tab_stop(server, browser):
    server.examine({f"m{i}.py": function("many", f"x * {i + 2}") for i in range(21)}, "many")
    emulate(browser, 360, "light")
    browser.get(f"http://{server.http}/census/many")
    edges, cut_off = browser.execute_script(
        """const all = [...document.querySelectorAll(".distances :is(th, td)")];
        return [all.map(one => one.getBoundingClientRect().right),
                all.filter(one => one.scrollWidth > one.clientWidth + 1).length];"""
    )
    assert len(edges) == 21 * 21 and max(edges) <= 360 and cut_off == 0
    browser.execute_script("[...document.querySelectorAll('.contents a')].at(-1).focus()")
    browser.switch_to.active_element.send_keys(Keys.TAB)
    assert browser.execute_script("return !!document.activeElement.closest('.card')")
    emulate(browser, 1200, "light")
