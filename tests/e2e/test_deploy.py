"""The Helm chart, the Compose file and the systemd unit: each tool's check, and a real server that
is started with what each of them would give it."""

import contextlib
import http.client
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from harness import BIN, CHECKOUT, census, connect, layer, members_of, write
from postgres import Postgres

DEPLOY = CHECKOUT / "deploy"
CHART = DEPLOY / "helm/census"
UNIT = DEPLOY / "systemd/census.service"
TOKEN = secrets.token_hex(32)
# What the server's images set.
IMAGE = {
    "CENSUS_DATA": "/var/lib/census",
    "CENSUS_LISTEN": "0.0.0.0:7410",
    "CENSUS_HTTP": "0.0.0.0:7411",
}
SINGLE = [
    "--set=image.repository=census,tls.secretName=census-tls,adminToken.secretName=census-admin"
]
REPLICAS = [
    f"--values={DEPLOY}/helm/replicas.yaml",
    "--set=image.repository=census,gpuPool.image.repository=census-cuda",
]


def needs(program):
    return pytest.mark.skipif(
        not shutil.which(program), reason=f"{program} is not on PATH. .ci/run installs it"
    )


def run(*command, status=0):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def confine(text, root):
    """A setting, with its paths under `root`, and with a free port of loopback as its address."""
    text = re.sub(r"(0\.0\.0\.0|127\.0\.0\.1):741\d", "127.0.0.1:0", text)
    return re.sub(r"(?=/(etc/census|var/lib/census|run/secrets))", str(root), text)


@contextlib.contextmanager
def started(root, arguments, variables, under=()):
    """Runs censusd as if `root` were its machine's, and yields each listener's address."""
    root.mkdir(exist_ok=True)
    command = [*under, BIN / "censusd", *(confine(word, root) for word in arguments)]
    variables = {name: confine(value, root) for name, value in variables.items()}
    environment = os.environ | {"CENSUS_WORKERS": "1"} | variables
    with (root / "log").open("w") as log:
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, text=True, env=environment
        )
    try:
        addresses = {}
        while "metrics" not in addresses:  # The last to be printed.
            line = process.stdout.readline().split()
            assert line, (root / "log").read_text()
            addresses[line[0]] = line[1]
        yield addresses
    finally:
        process.terminate()
        process.communicate()


def assert_works_for_the_admin_alone(address, *flags):
    reach = ["--server", address, *flags]
    assert "token" in census("list", *reach, status=2).stderr
    repository = write(Path("repository"), {"model.py": layer("return x * 2")})
    done = census("submit", repository, "--name=Layer", "--format=json", "--token", TOKEN, *reach)
    [member] = members_of(json.loads(done.stdout))
    assert member["outcome"] == "OUTCOME_COMPARED"


# Helm


def render(*flags):
    """The chart's objects, by kind and name."""
    text = run("helm", "template", "census", CHART, "--namespace=lab", *flags).stdout
    return {f"{o['kind']}/{o['metadata']['name']}": o for o in yaml.safe_load_all(text) if o}


def pod_of(objects, component):
    return objects[f"Deployment/census-{component}"]["spec"]["template"]


def container_of(pod):
    [container] = pod["spec"]["containers"]
    return container


def selects(selector, labelled):
    return selector.items() <= labelled["metadata"]["labels"].items()


@pytest.fixture
def cluster_secrets(tmp_path):
    openssl = Path(sys.executable).with_name("openssl")
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "tls.key"]
    names = ["-subj", "/CN=census", "-addext", "subjectAltName=IP:127.0.0.1"]
    run(openssl, "req", "-x509", *key, *names, "-out", "tls.crt")
    tls = {name: (tmp_path / name).read_text() for name in ("tls.crt", "tls.key")}
    return {"census-tls": tls | {"ca.crt": tls["tls.crt"]}, "census-admin": {"token": TOKEN + "\n"}}


@contextlib.contextmanager
def scheduled(pod, root, cluster_secrets):
    """Does a kubelet's part, probes included, and yields the address of each named port."""
    container = container_of(pod)
    volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
    for mount in container["volumeMounts"]:
        folder = root / mount["mountPath"].lstrip("/")
        folder.mkdir(parents=True)
        if secret := volumes[mount["name"]].get("secret"):
            held = cluster_secrets[secret["secretName"]]
            items = secret.get("items") or [{"key": key, "path": key} for key in held]
            write(folder, {item["path"]: held[item["key"]] for item in items})
    variables = dict(IMAGE)
    for variable in container.get("env", []):
        source = variable["valueFrom"]["secretKeyRef"]
        variables[variable["name"]] = cluster_secrets[source["name"]][source["key"]]

    listeners = re.findall(r"--(\w+)=0\.0\.0\.0:(\d+)", " ".join(container["args"]))
    with started(root, container["args"], variables) as addresses:
        at = {int(port): addresses[flag.replace("listen", "grpc")] for flag, port in listeners}
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            with connect(at[container[probe]["grpc"]["port"]]) as channel:
                serving = b"\x08\x01"
                assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == serving
        yield {port["name"]: at[port["containerPort"]] for port in container["ports"]}


def target_of(service, port):
    [target] = (each["targetPort"] for each in service["spec"]["ports"] if each["port"] == port)
    return target


@pytest.mark.parametrize("values", [SINGLE, REPLICAS], ids=["single", "replicas"])
def test_helm_lint_accepts_the_chart(values):
    run("helm", "lint", "--strict", CHART, *values)


def test_the_chart_asks_for_this_version_of_the_image():
    version = census("--version").stdout.split()[-1]
    assert container_of(pod_of(render(*SINGLE), "server"))["image"] == f"census:{version}"


def test_a_single_server_works_with_mutual_tls_and_keeps_its_store_on_the_claim(
    cluster_secrets, tmp_path
):
    options = "server.workers=1,tls.requireClientCertificate=true,options.public-read=false"
    objects = render(*SINGLE, f"--set={options}", "--set-json=options.max-backlog=1000000")
    pod = pod_of(objects, "server")
    with scheduled(pod, tmp_path / "pod", cluster_secrets) as ports:
        address = ports[target_of(objects["Service/census"], 7410)]
        census("list", "--server", address, "--ca=tls.crt", "--token", TOKEN, status=3)
        assert_works_for_the_admin_alone(address, "--ca=tls.crt", "--cert=tls.crt", "--key=tls.key")

    [volume] = (each for each in pod["spec"]["volumes"] if "persistentVolumeClaim" in each)
    assert f"PersistentVolumeClaim/{volume['persistentVolumeClaim']['claimName']}" in objects
    [mount] = (m for m in container_of(pod)["volumeMounts"] if m["name"] == volume["name"])
    assert list((tmp_path / f"pod{mount['mountPath']}").glob("*.db"))
    assert objects["Deployment/census-server"]["spec"]["strategy"] == {"type": "Recreate"}


def test_the_server_is_not_the_process_that_has_to_reap():
    assert pod_of(render(*SINGLE), "server")["spec"]["shareProcessNamespace"]


def test_an_api_replica_and_the_cpu_pool_work_together(cluster_secrets, tmp_path):
    objects = render(*REPLICAS, "--set=cpuPool.workers=1")
    with contextlib.ExitStack() as stack:
        cluster_secrets["census-store"] = {"url": stack.enter_context(Postgres()).url()}
        server, pool = (
            stack.enter_context(scheduled(pod_of(objects, name), tmp_path / name, cluster_secrets))
            for name in ("server", "cpu-pool")
        )
        address = server[target_of(objects["Service/census"], 7410)]
        assert_works_for_the_admin_alone(address, "--ca=tls.crt")
        for ports, workers in ((server, 0), (pool, 1)):
            address = ports[target_of(objects["Service/census-metrics"], 7413)]
            with contextlib.closing(http.client.HTTPConnection(address)) as connection:
                connection.request("GET", "/metrics")
                assert f"\ncensus_workers {workers}\n" in connection.getresponse().read().decode()


def test_the_gpu_pool_asks_for_a_gpu_with_flags_that_the_server_has():
    container = container_of(pod_of(render(*REPLICAS), "gpu-pool"))
    assert container["image"].startswith("census-cuda:")
    assert container["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert {"--mode=worker", "--device=cuda"} <= set(container["args"])
    known = re.findall(r"--[\w-]+", run(BIN / "censusd", "--help").stdout)
    assert {word.partition("=")[0] for word in container["args"]} <= set(known)


def test_clients_reach_the_server_alone_and_the_monitor_reaches_all():
    objects = render(*REPLICAS)
    pods = {name: pod_of(objects, name) for name in ("server", "cpu-pool", "gpu-pool")}

    def chosen(selector):
        return [name for name, pod in pods.items() if selects(selector, pod)]

    assert chosen(objects["Service/census"]["spec"]["selector"]) == ["server"]
    assert chosen(objects["NetworkPolicy/census"]["spec"]["podSelector"]["matchLabels"]) == [*pods]
    monitor = objects["ServiceMonitor/census"]["spec"]
    [service] = (
        each
        for each in objects.values()
        if each["kind"] == "Service" and selects(monitor["selector"]["matchLabels"], each)
    )
    assert chosen(service["spec"]["selector"]) == [*pods]
    assert [port["name"] for port in service["spec"]["ports"]] == [monitor["endpoints"][0]["port"]]
    for name in ("cpu-pool", "gpu-pool"):
        assert not any("secret" in volume for volume in pods[name]["spec"]["volumes"])


@pytest.mark.parametrize(
    ("values", "inward", "outward"),
    [
        (SINGLE, {7410, 7411, 7413}, set()),
        (REPLICAS, {7410, 7411, 7413}, {53, 5432}),
        ([*SINGLE, "--set-json=networkPolicy.clients=[]"], {7413}, set()),
        ([*REPLICAS, "--set-json=networkPolicy.postgresql.peers=[]"], {7410, 7411, 7413}, set()),
    ],
)
def test_the_network_policy_opens_only_the_ports_that_have_peers(values, inward, outward):
    policy = render(*values)["NetworkPolicy/census"]["spec"]
    assert policy["policyTypes"] == ["Ingress", "Egress"]
    for direction, expected in (("ingress", inward), ("egress", outward)):
        rules = policy.get(direction, [])
        assert {port["port"] for rule in rules for port in rule["ports"]} == expected


def job_of(objects):
    rules = objects["ServiceMonitor/census"]["spec"]["endpoints"][0]["relabelings"]
    [job] = (rule["replacement"] for rule in rules if rule["targetLabel"] == "job")
    return job


@needs("promtool")
@pytest.mark.parametrize(
    ("has_cpu_pool", "expected"),
    [("true", {"cpu-pool": 105, "gpu-pool": 30}), ("false", {"gpu-pool": 135})],
)
def test_each_pool_scales_on_the_tasks_that_call_for_it(has_cpu_pool, expected, tmp_path):
    objects = render(*REPLICAS, f"--set=cpuPool.enabled={has_cpu_pool}")
    job = job_of(objects)
    backlogs = [
        (job, "a", "any", 100),
        (job, "a", "cuda", 30),
        (job, "b", "any", 5),
        ("lab/other", "c", "any", 999),
    ]
    series = [
        {"series": f'census_backlog{{job="{j}", instance="{i}", device="{d}"}}', "values": str(n)}
        for j, i, d, n in backlogs
    ]
    checks = []
    for pool, tasks in expected.items():
        scaler = objects[f"ScaledObject/census-{pool}"]["spec"]
        assert "replicas" not in objects[f"Deployment/{scaler['scaleTargetRef']['name']}"]["spec"]
        query = scaler["triggers"][0]["metadata"]["query"]
        checks.append({"expr": query, "exp_samples": [{"labels": "{}", "value": tasks}]})
    case = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    write(tmp_path, {"test.yml": yaml.safe_dump({"tests": [case]})})
    run("promtool", "test", "rules", "test.yml")


@needs("promtool")
def test_the_charts_alerts_pass_the_unit_tests_under_the_releases_job(tmp_path):
    objects = render(*REPLICAS)
    cases = (DEPLOY / "prometheus/alerts_test.yml").read_text()
    files = {
        "alerts.yml": yaml.safe_dump(objects["PrometheusRule/census"]["spec"]),
        "test.yml": re.sub(r'(job="|job: )census', rf"\1{job_of(objects)}", cases),
    }
    write(tmp_path, files)
    run("promtool", "test", "rules", "test.yml")


def test_the_chart_carries_the_dashboard():
    carried = render(*REPLICAS)["ConfigMap/census-dashboard"]["data"]["census.json"]
    assert carried == (DEPLOY / "grafana/dashboards/census.json").read_text()


@pytest.mark.parametrize(
    ("values", "change", "message"),
    [
        (SINGLE, "image.repository=", "image.repository is empty"),
        (SINGLE, "tls.secretName=", "tls.secretName is empty"),
        (SINGLE, "adminToken.secretName=", "adminToken.secretName is empty"),
        (SINGLE, "insecure=true,tls.secretName=,tls.requireClientCertificate=true", "needs tls."),
        (SINGLE, "server.replicas=2", "only one server can use SQLite"),
        (SINGLE, "cpuPool.enabled=true", "only one server can use SQLite"),
        (SINGLE, "server.workers=0", "nothing would run jobs"),
        (SINGLE, "server.worker=1", "'worker' not allowed"),
        (SINGLE, "drainTimeout=-1", "drainTimeout"),
        (SINGLE, "options.store=postgresql://db", "options.store is the chart's to set"),
        (SINGLE, "monitoring.alerts.enabled=true", "needs monitoring.serviceMonitor"),
        (REPLICAS, "gpuPool.image.repository=", "gpuPool.image.repository is empty"),
        (REPLICAS, "monitoring.prometheusUrl=", "reads the backlog from Prometheus"),
        (REPLICAS, "gpuPool.autoscaling.minReplicas=9", "above its maxReplicas"),
    ],
)
def test_the_chart_refuses_bad_values_by_name(values, change, message):
    assert message in run("helm", "template", CHART, *values, f"--set={change}", status=1).stderr


# Compose


@pytest.fixture(scope="module")
def compose():
    file = CHECKOUT / "docker/compose.yaml"
    return json.loads(run("docker-compose", "--file", file, "config", "--format=json").stdout)


def mounted(service, path):
    """The checkout's file that a container sees at `path`."""
    [file] = (
        Path(volume["source"]) / Path(path).relative_to(volume["target"])
        for volume in service["volumes"]
        if Path(path).is_relative_to(volume["target"])
    )
    return file


def test_compose_publishes_on_loopback_only(compose):
    ports = [port for service in compose["services"].values() for port in service["ports"]]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_compose_leads_grafana_to_prometheus_and_that_to_the_server(compose):
    server, prometheus, grafana = map(compose["services"].get, ("census", "prometheus", "grafana"))
    dockerfile = Path(server["build"]["context"], server["build"]["dockerfile"]).read_text()
    assert f" AS {server['build']['target']}\n" in dockerfile

    def read(service, path):
        return yaml.safe_load(mounted(service, path).read_text())

    config = read(prometheus, "/etc/prometheus/prometheus.yml")
    assert read(prometheus, f"/etc/prometheus/{config['rule_files'][0]}")["groups"]
    [listing] = config["scrape_configs"][0]["file_sd_configs"][0]["files"]
    [given] = prometheus["configs"]
    assert given["target"] == f"/etc/prometheus/{listing}"
    [group] = yaml.safe_load(compose["configs"][given["source"]]["content"])
    assert group["targets"] == [
        server["environment"]["CENSUS_METRICS"].replace("0.0.0.0", "census")
    ]

    provisioning = "/etc/grafana/provisioning"
    [source] = read(grafana, f"{provisioning}/datasources/prometheus.yml")["datasources"]
    assert grafana["environment"][source["url"].lstrip("$")] == "http://prometheus:9090"
    [provider] = read(grafana, f"{provisioning}/dashboards/census.yml")["providers"]
    home = mounted(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert list(mounted(grafana, provider["options"]["path"]).iterdir()) == [home]


def test_the_server_works_with_composes_variables(compose, tmp_path):
    server = compose["services"]["census"]
    write(tmp_path, {secret["target"].lstrip("/"): TOKEN for secret in server["secrets"]})
    with started(tmp_path, [], IMAGE | server["environment"]) as addresses:
        assert_works_for_the_admin_alone(addresses["grpc"])


# systemd

# Runs a command with only the system calls that its first argument names, as systemd would.
FILTERED = """
import ctypes, errno, os, sys
seccomp = ctypes.CDLL(os.path.join(sys.prefix, "lib/libseccomp.so.2"))
seccomp.seccomp_init.restype = ctypes.c_void_p
ALLOW, DENY = 0x7FFF0000, 0x50000 | errno.EPERM
rules = ctypes.c_void_p(seccomp.seccomp_init(DENY))
for name in sys.argv[1].split():
    seccomp.seccomp_rule_add(rules, ALLOW, seccomp.seccomp_syscall_resolve_name(name.encode()), 0)
assert seccomp.seccomp_load(rules) == 0
os.execv(sys.argv[2], sys.argv[2:])
"""


def settings(key):
    return " ".join(re.findall(rf"^{key}=(.*)$", UNIT.read_text(), re.MULTILINE)).split()


def system_calls(names):
    for name in names:
        if name.startswith("@"):
            listing = run("systemd-analyze", "syscall-filter", name).stdout
            yield from system_calls(re.findall(r"^ +([@\w-]+)$", listing, re.MULTILINE))
        else:
            yield name


@needs("systemd-analyze")
def test_systemd_accepts_the_unit(tmp_path):
    write(tmp_path, {UNIT.name: UNIT.read_text().replace("/opt/census/bin", str(BIN))})
    # An unknown key is only a warning.
    assert UNIT.name not in run("systemd-analyze", "verify", tmp_path / UNIT.name).stderr


@needs("systemd-analyze")
def test_the_server_and_its_sandbox_work_under_the_units_system_call_filter(tmp_path):
    config = (DEPLOY / "systemd/censusd.toml").read_text()
    assert tomllib.loads(config)["data"] == f"/var/lib/{settings('StateDirectory')[0]}"
    files = {"censusd.toml": confine(config, tmp_path), "admin.token": TOKEN + "\n"}
    write(tmp_path / "etc/census", files)
    arguments = [*settings("ExecStart")[1:], "--listen=127.0.0.1:0", "--http=127.0.0.1:0"]
    allowed = " ".join(system_calls(settings("SystemCallFilter")))
    under = [sys.executable, "-c", FILTERED, allowed]
    with started(tmp_path, arguments, {}, under=under) as addresses:
        assert_works_for_the_admin_alone(addresses["grpc"])


def in_build_context(path):
    """As in Docker, the last pattern that matches the path or one of its folders decides."""
    is_in = True
    for line in (CHECKOUT / ".dockerignore").read_text().splitlines():
        pattern = line.removeprefix("!")
        if line[:1] != "#" and any(part.full_match(pattern) for part in [path, *path.parents[:-1]]):
            is_in = line != pattern
    return is_in


def test_the_images_build_context_has_what_cmake_and_the_install_need(tmp_path):
    for name in run("git", "-C", CHECKOUT, "ls-files").stdout.splitlines():
        if in_build_context(Path(name)):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, tmp_path / name)
    assert not (tmp_path / "docs").exists()
    run("env", f"CONDA_PREFIX={sys.prefix}", "cmake", "-S", tmp_path, "--preset=cpu")
    install = (tmp_path / "build/cpu/cmake_install.cmake").read_text()
    sources = re.findall(rf'"({re.escape(str(tmp_path))}/(?!build/)[^"]+)"', install)
    assert sources and [path for path in sources if not Path(path).exists()] == []
