"""scripts/setup, against stand-ins for the installers and for the release page."""

import functools
import hashlib
import http.server
import shutil
import subprocess
import threading

import pytest

from harness import CHECKOUT, write

TOOLS = "bash cat chmod curl cut dirname flock grep mkdir mv readlink rm sha256sum tail touch uname"
INSTALLER = b"""#!/bin/sh
echo "${0##*/} $*" >> "$CALLS"
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2"
"""


@pytest.fixture
def release_page(tmp_path):
    (tmp_path / "page").mkdir()
    (tmp_path / "page/micromamba").write_bytes(INSTALLER)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "page")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as page:
        threading.Thread(target=page.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{page.server_port}/micromamba"
        page.shutdown()


@pytest.fixture
def setup(tmp_path, release_page):
    (tmp_path / "bin").mkdir()
    for tool in TOOLS.split():
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))

    def run(sha256=hashlib.sha256(INSTALLER).hexdigest(), url=release_page):  # noqa: B008
        environment = {
            "PATH": str(tmp_path / "bin"),
            "HOME": str(tmp_path / "my home"),
            "CALLS": str(tmp_path / "calls"),
            "CENSUS_MICROMAMBA_URL": url,
            "CENSUS_MICROMAMBA_SHA256": sha256,
        }
        return subprocess.run(
            [CHECKOUT / "scripts/setup"],
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )

    return run


def test_it_downloads_micromamba_and_installs_once(setup, tmp_path):
    first, second = setup(), setup()
    assert (first.returncode, first.stdout) == (0, second.stdout)
    assert first.stdout.startswith(f"{tmp_path}/my home/.cache/census/env-")
    [call] = (tmp_path / "calls").read_text().splitlines()
    assert call.startswith("micromamba create") and call.endswith("environment.yml")
    assert second.stderr == ""


def test_a_wrong_checksum_runs_nothing(setup, tmp_path):
    done = setup(sha256="0" * 64)
    assert done.returncode == 3 and "checksum" in done.stderr
    assert not (tmp_path / "calls").exists() and not list(tmp_path.glob("my home/**/micromamba*"))


def test_a_failed_download_says_what_to_do(setup, release_page):
    done = setup(url=release_page + "-missing")
    assert done.returncode == 3 and "on PATH" in done.stderr


def put_on_path(tmp_path, name):
    (tmp_path / "bin" / name).write_bytes(INSTALLER)
    (tmp_path / "bin" / name).chmod(0o755)


def test_a_micromamba_on_the_path_is_used(setup, tmp_path):
    put_on_path(tmp_path, "micromamba")
    assert "downloading" not in setup().stderr
    assert (tmp_path / "calls").read_text().startswith("micromamba ")


@pytest.mark.parametrize("other", ["mamba", "conda"])
def test_another_installer_on_the_path_is_never_run(setup, tmp_path, release_page, other):
    put_on_path(tmp_path, other)
    assert setup(url=release_page + "-missing").returncode == 3
    assert setup().returncode == 0
    [call] = (tmp_path / "calls").read_text().splitlines()
    assert call.startswith("micromamba ")


def test_a_failed_install_shows_the_installers_reason(setup, tmp_path):
    (tmp_path / "bin/micromamba").write_text("#!/bin/sh\necho nothing provides ninja; exit 1\n")
    (tmp_path / "bin/micromamba").chmod(0o755)
    done = setup()
    assert (done.returncode, done.stdout) == (3, "") and "nothing provides ninja" in done.stderr


@pytest.mark.parametrize(
    "files",
    [
        {"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/cpu.max": "50000 100000\n"},
        {"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": f"{3 << 30}\n"},
        {
            "proc/self/cgroup": "4:cpu,cpuacct:/job\n",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "100000\n",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
        },
    ],
)
def test_a_build_keeps_within_its_control_groups_limits(tmp_path, files):
    script = (
        f'source {CHECKOUT}/scripts/environment.sh; nproc() {{ echo 64; }}; affordable_jobs "$0"'
    )
    command = ["bash", "-euc", script, tmp_path]
    write(tmp_path, {"proc/self/cgroup": files["proc/self/cgroup"]})
    assert subprocess.check_output(command) == b"64\n"
    write(tmp_path, files)
    assert subprocess.check_output(command) == b"1\n"
