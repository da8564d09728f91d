"""The alerts' unit tests, and the dashboard's queries in a real Prometheus that scrapes real
servers while they work."""

import contextlib
import http.client
import json
import math
import os
import re
import shutil
import subprocess
import time
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from harness import CHECKOUT, Server, eventually, layer, write
from postgres import Postgres

CONFIG = CHECKOUT / "deploy/prometheus"
DASHBOARD = json.loads((CHECKOUT / "deploy/grafana/dashboards/census.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if panel["type"] != "row"}
ALERTS = yaml.safe_load((CONFIG / "alerts.yml").read_text())["groups"][0]["rules"]
METRICS = "--metrics=127.0.0.1:0"
NEED_A_GPU = {"GPU use", "GPU memory"}

# Four members. The first two are one cluster, and the last is in none.
LOAD = {
    "product.py": layer("return x * 2"),
    "sum.py": layer("return x + x"),
    "tanh.py": layer("return x.tanh()"),
    "broken.py": layer("raise ValueError"),
}


def filled_in(query, as_totals=False):
    """A panel's query without Grafana's variables. A rate is an estimate, but its counter is exact."""
    rate = r"\1" if as_totals else r"rate(\1[10m])"
    return re.sub(r"rate\(([^()]+)\[\$__rate_interval\]\)", rate, query.replace("$job", "census"))


def listening_port(pid):
    """Prometheus doesn't say which free port it took."""
    sockets = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            sockets.add(os.readlink(descriptor))
    rows = map(str.split, Path(f"/proc/{pid}/net/tcp").read_text().splitlines())
    [port] = (row[1][-4:] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets)
    return int(port, 16)


class Prometheus:
    """The shipped configuration, with other targets and a quicker clock."""

    def __init__(self, folder, targets):
        shutil.copytree(CONFIG, folder)
        config = yaml.safe_load((folder / "prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
        files = {"prometheus.yml": config, "targets.yml": [{"targets": targets}]}
        write(folder, {name: yaml.safe_dump(content) for name, content in files.items()})
        self.target_count, self.log = len(targets), folder / "log"
        with self.log.open("w") as log:
            command = ["prometheus", "--web.listen-address=127.0.0.1:0"]
            self.process = subprocess.Popen(command, cwd=folder, stderr=log)

    def __enter__(self):
        eventually(lambda: self.process.poll() is not None or "is ready" in self.log.read_text())
        assert self.process.poll() is None, self.log.read_text()
        self.port = listening_port(self.process.pid)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def get(self, path, **parameters):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", f"/api/v1/{path}?{urllib.parse.urlencode(parameters)}")
            answer = json.load(connection.getresponse())
        assert answer["status"] == "success", answer
        return answer["data"]

    def query(self, text, moment=None):
        samples = self.get("query", query=text, time=moment or time.time())["result"]
        return [(sample["metric"], float(sample["value"][1])) for sample in samples]

    def alerts(self):
        """Those whose condition holds, for however short a time."""
        return [alert["labels"]["alertname"] for alert in self.get("alerts")["alerts"]]

    def await_scrape(self):
        """Until every target has been scraped after this call."""
        fresh = f"timestamp(up) > {time.time()} and up == 1"
        eventually(lambda: len(self.query(fresh)) == self.target_count)

    def pin(self):
        """Picks a moment for reading panels: after this call, and with no scrape timed out."""

        def is_whole():
            self.await_scrape()
            self.moment = time.time()
            self.await_scrape()
            return len(self.query("up == 1", self.moment)) == self.target_count

        eventually(is_whole)

    def panel(self, title, as_totals=False):
        """Each line's value, by its legend."""
        lines = {}
        for target in PANELS[title]["targets"]:
            text = filled_in(target["expr"], as_totals)
            samples = self.query(text, self.moment)
            assert samples, f"{title}: no data from {text}"
            legend = target["legendFormat"].replace("{{", "{").replace("}}", "}")
            # Only the stage of probes has a group.
            lines |= {
                legend.format_map({"group": ""} | own).strip(): value for own, value in samples
            }
        return lines


def in_promtool(*words):
    if not shutil.which("promtool"):
        pytest.skip("promtool is not on PATH. .ci/run installs it")
    subprocess.run(["promtool", *words], cwd=CONFIG, check=True)


def test_promtool_accepts_the_configuration():
    in_promtool("check", "config", "prometheus.yml")


def test_the_alerts_pass_their_unit_tests():
    in_promtool("test", "rules", "alerts_test.yml")


def test_every_alert_is_seen_to_fire_and_to_keep_silent_and_is_in_the_manual():
    cases = yaml.safe_load((CONFIG / "alerts_test.yml").read_text())["tests"]
    checks = [check for case in cases for check in case["alert_rule_test"]]
    names = {rule["alert"] for rule in ALERTS}
    assert {check["alertname"] for check in checks if "exp_alerts" in check} == names
    assert {check["alertname"] for check in checks if "exp_alerts" not in check} == names
    manual = (CHECKOUT / "docs/how-to/monitoring.md").read_text()
    assert set(re.findall(r"^\| `(Census\w+)`", manual, re.MULTILINE)) == names


def load_and_check(prometheus, servers, workers):
    """Submits the load to the first server and again to the last, and reads every panel."""
    prometheus.await_scrape()
    for server in (servers[0], servers[-1]):
        server.examine(LOAD)
    # A rate needs two samples, and the RPCs' series begin with the load.
    prometheus.await_scrape()
    prometheus.pin()

    for title in PANELS.keys() - NEED_A_GPU:
        assert all(map(math.isfinite, prometheus.panel(title).values())), title

    def totals(title):
        return {line: n for line, n in prometheus.panel(title, as_totals=True).items() if n}

    assert totals("Replicas") == {"replicas": prometheus.target_count}
    assert totals("Workers") == {"workers": workers}
    assert totals("Throughput") == {"jobs": 8, "submissions": 2}
    assert totals("Outcomes") == {"compared": 6, "raised": 2}
    assert totals("Cache hits")["run"] == 0.5
    assert totals("Members") == {"members": 4}
    assert totals("Clusters and families") == {"clusters": 2, "families": 2}
    assert totals("Replicas without the store") == totals("Backlog") == {}
    assert prometheus.panel("Throughput")["jobs"] > 0

    [variable] = (each for each in DASHBOARD["templating"]["list"] if each["name"] == "job")
    series, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    assert prometheus.get(f"label/{label}/values", **{"match[]": series}) == ["census"]

    # The unit tests make up their series, so they can't notice one that the server lacks.
    for rule in ALERTS:
        for selector in re.findall(r"\w+\{[^}]+\}", rule["expr"]):
            is_idle_here = "census_gpu_" in selector or "code=~" in selector
            assert is_idle_here or prometheus.query(selector, prometheus.moment), selector
    eventually(lambda: prometheus.alerts() == [])

    documented = (CHECKOUT / "docs/reference/api.md").read_text()
    for title in NEED_A_GPU:
        [target] = PANELS[title]["targets"]
        assert prometheus.query(filled_in(target["expr"])) == []
        assert f"`{re.search(r'census_\w+', target['expr'])[0]}`" in documented


def test_every_panel_shows_the_work_of_a_single_server(tmp_path):
    with (
        Server(tmp_path / "server", "--workers=1", METRICS) as server,
        Prometheus(tmp_path / "prometheus", [server.ports["metrics"]]) as prometheus,
    ):
        load_and_check(prometheus, [server], workers=1)


def test_every_panel_is_right_over_three_replicas(tmp_path):
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(Postgres()).url()

        def start(mode):
            server = Server(tmp_path / mode, f"--mode={mode}", "--workers=1", METRICS, store=url)
            return stack.enter_context(server)

        with ThreadPoolExecutor() as pool:
            replicas = list(pool.map(start, ["api", "worker", "all"]))
        targets = [replica.ports["metrics"] for replica in replicas]
        prometheus = stack.enter_context(Prometheus(tmp_path / "prometheus", targets))
        load_and_check(prometheus, replicas, workers=2)


def test_a_shared_queue_counts_once_and_a_lost_store_shows_on_every_replica(tmp_path):
    with contextlib.ExitStack() as stack:
        postgres = stack.enter_context(Postgres())
        replicas = [
            stack.enter_context(
                Server(tmp_path / name, "--mode=api", METRICS, store=postgres.url())
            )
            for name in "ab"
        ]
        targets = [replica.ports["metrics"] for replica in replicas]
        prometheus = stack.enter_context(Prometheus(tmp_path / "prometheus", targets))
        for replica in (*replicas, replicas[0]):
            replica.submit(LOAD)
        prometheus.pin()
        assert prometheus.panel("Backlog") == {"tasks": 3}
        assert prometheus.panel("Backlog by step") == {"scan": 3, "fit": 0, "run": 0}
        eventually(lambda: prometheus.alerts() == ["CensusQueueStuck"])

        postgres.crash()
        eventually(lambda: prometheus.alerts() == ["CensusStoreDown"] * 2)
        prometheus.pin()
        assert prometheus.panel("Replicas without the store") == {"replicas": 2}


def test_the_time_of_the_fit_and_of_each_group_of_probes_is_counted(server):
    def grown(**labels):
        pairs = ",".join(f'{key}="{value}"' for key, value in sorted(labels.items()))
        series = f"census_stage_seconds_total{{{pairs}}}"
        return server.metrics()[series] - before[series]

    before = server.metrics()
    server.one(layer("time.sleep(0.5 * (x.shape[1] == 288))\nreturn x * 1.7") + "import time\n")
    eventually(lambda: grown(stage="probes", group="far") >= 0.5)
    for stage in ("scan", "isolation", "load", "fit", "call", "commit"):
        assert grown(stage=stage) > 0
    for group in ("weights", "unit", "state", "batch", "portrait", "self-checks"):
        assert grown(stage="probes", group=group) > 0
    # The checks of the battery are named in two places, and a new one must not pass for this.
    assert grown(stage="probes", group="comparison") == 0
