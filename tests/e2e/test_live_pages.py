"""The index and a census's page follow a submission, without a reload."""

from census.v1 import service_pb2 as api

from browser import find, texts
from harness import eventually, layer

ENDLESS = layer("while True:\n    pass")


def shows(browser, selector, text):
    return eventually(lambda: text in " ".join(texts(browser, selector)))


def cancel(server, submission):
    server.stub.CancelSubmission(api.CancelSubmissionRequest(id=submission))


def test_the_index_keeps_its_figures_and_its_table_current(server, browser):
    browser.get(f"http://{server.http}/")
    submission = server.submit({"slow.py": ENDLESS, "quick.py": layer("return x - 1")})
    shows(browser, "#live table", "Layer under way\t1 of 1")
    shows(browser, "#progress", "Not finished: 1 submission under way, with 1 job left")
    shows(browser, "[data-live=busy_workers]", "1")
    cancel(server, submission)
    shows(browser, "[data-live=busy_workers]", "0")
    eventually(lambda: "under way" not in texts(browser, "#live")[0])
    assert int(find(browser, "[data-live=jobs_in_last_minute]").text) > 0


def test_a_census_says_that_it_is_unfinished_and_gains_its_results(server, browser):
    submission = server.submit({"slow.py": ENDLESS.replace("Layer", "Growing")}, "Growing")
    eventually(lambda: server.get("/census/Growing").status == 200)
    browser.get(f"http://{server.http}/census/Growing")
    assert "Not finished" in find(browser, "#progress").text
    server.one(layer("return x - 2").replace("Layer", "Growing"), "Growing")
    shows(browser, ".lead", "1 implementation, 1 output, 1 family")
    cancel(server, submission)
    eventually(lambda: texts(browser, "#progress .alert") == [])


def test_the_figures_outlast_a_503(server, browser):
    browser.get(f"http://{server.http}/")
    browser.execute_script(
        """window.realFetch = fetch;
        window.fetch = async () => new Response('{"status": 503}', {status: 503});"""
    )
    eventually(find(browser, "#stale").is_displayed)
    assert [figure.isdigit() for figure in texts(browser, "[data-live]")] == [True] * 4
    browser.execute_script("window.fetch = realFetch")
    eventually(lambda: not find(browser, "#stale").is_displayed())
