"""scripts/install, scripts/package and `cmake --install`, with the real installers."""

import fcntl
import json
import os
import pty
import re
import select
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from harness import BIN, CHECKOUT, census, layer, members_of, write
from project import commit, git

# Compiling the packages' Python files takes longer than all the rest.
QUICK = {"MAMBA_COMPILE_PYC": "false", "CENSUS_WORKERS": "1"}
# Runs only in a job with this Python and this prefix's worker package, and no library from `avoided`.
WITNESS = """
import sys
assert sys.prefix.startswith({python!r}), sys.prefix
assert sys.modules["census_worker"].__file__.startswith({prefix!r})
loaded = [line.partition(" /")[2] for line in open("/proc/self/maps")]
assert any("libtorch_cpu" in path for path in loaded)
assert not [path for path in loaded if ("/" + path).startswith({avoided!r})]
return x * 2
"""


def run(*words, status=0, variables=None, **options):
    done = subprocess.run(
        list(map(str, words)),
        env=os.environ | QUICK | (variables or {}),
        capture_output=True,
        text=True,
        check=False,
        **options,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def install(*words, **options):
    return run(CHECKOUT / "scripts/install", *words, **options)


def in_scripts(command):
    """What a command prints with the scripts' variables and functions."""
    script = f'source "$0" && {command}'
    return run("bash", "-c", script, CHECKOUT / "scripts/environment.sh").stdout.strip()


CACHE, ENVIRONMENT, BUILD = in_scripts('printf "%s\\n" "$cache" "$prefix" "$build"').splitlines()
pytestmark = pytest.mark.skipif(
    Path(BUILD, "bin").resolve() != BIN.resolve() or os.environ.get("CENSUS_PRESET") == "cuda",
    reason="these install the scripts' CPU build, and another one is under test",
)


def packages_in(environment):
    return {path.name.rsplit("-", 2)[0] for path in environment.glob("conda-meta/*.json")}


def assert_runs_code(prefix, python=None, avoided=(CACHE, str(CHECKOUT))):
    witness = WITNESS.format(prefix=str(prefix), python=python or str(prefix), avoided=avoided)
    write(Path(), {"model.py": layer(witness)})
    done = run(prefix / "bin/census", "run", "model.py", "--name=Layer", "--format=json")
    [member] = members_of(json.loads(done.stdout))
    assert member["outcome"] == "OUTCOME_COMPARED", member


def assert_is_only_a_client(prefix, environment, server):
    assert "libgrpc" in packages_in(environment)
    assert not [name for name in packages_in(environment) if re.search("torch|python", name)]
    write(Path(), {"model.py": layer("return x * 2")})
    words = ["model.py", "--name=Layer"]
    done = run(prefix / "bin/census", "submit", *words, "--server", server.address)
    assert "model.py" in done.stdout
    for command in (["run", *words], ["serve"]):
        error = run(prefix / "bin/census", *command, status=3).stderr
        assert "census-server" in error and "--server" in error


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """For whole environments, which are too large to leave behind."""
    path = tmp_path_factory.mktemp("install")
    yield path
    run("rm", "-rf", path)


@pytest.fixture(scope="module")
def installed(folder):
    """The server, from a repository that is gone. It held the working tree, which ccache knows."""
    repository = folder / "repository"
    for name in git("ls-files", "-co", "--exclude-standard", cwd=CHECKOUT).splitlines():
        if (CHECKOUT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, repository / name)
    release = commit(repository, {})
    commit(repository, {"scripts/install": "#!/bin/sh\nexit 1\n"})
    done = install("--git", f"file://{repository}", "--ref", release, folder / "my prefix")
    shutil.rmtree(repository)
    assert not Path(re.search(r"building in (.+) \(", done.stderr)[1]).exists()
    return folder / "my prefix"


@pytest.fixture(scope="module")
def channel(folder):
    run(CHECKOUT / "scripts/package", folder / "channel")
    return folder / "channel"


def install_package(channel, name):
    """Into a new environment, with whichever installer the scripts use."""
    file, environment = channel.parent / f"{name}.yml", channel.parent / name
    channels = [channel.as_uri(), "conda-forge", "nodefaults"]
    file.write_text(yaml.safe_dump({"channels": channels, "dependencies": [name]}))
    in_scripts(f"create_environment '{file}' '{environment}'")
    return environment


def test_a_server_from_git_needs_neither_source_nor_build_nor_cache(installed):
    assert_runs_code(installed)
    links = [path for path in installed.rglob("*") if path.is_symlink()]
    assert links and not [path for path in links if str(path.resolve()).startswith(CACHE)]


def test_the_prefix_has_the_runtime_and_no_tools(installed):
    packages = packages_in(installed / "libexec/census/current")
    assert {"pytorch", "timm", "transformers"} <= packages
    assert not [name for name in packages if re.match("gxx|gcc_|clang|cmake|pytest|postgres", name)]
    assert sorted(os.listdir(installed / "bin")) == ["census", "censusd"]


def test_both_programs_give_the_projects_version(installed):
    version = re.search(r"project\(census VERSION (\S+)", (CHECKOUT / "CMakeLists.txt").read_text())
    for program in ("census", "censusd"):
        assert run(installed / "bin" / program, "--version").stdout == f"{version[1]}\n"


def test_the_installed_protos_compile_and_are_the_public_ones(installed, tmp_path):
    protos = sorted(path.name for path in (CHECKOUT / "proto/census/v1").glob("*.proto"))
    names = [f"census/v1/{name}" for name in protos]
    run(f"{ENVIRONMENT}/bin/protoc", "-I", installed / "include", "--python_out=.", *names)
    assert (tmp_path / "census/v1/service_pb2.py").exists()
    assert os.listdir(installed / "include/census") == ["v1"]


def test_each_component_has_the_licence(installed):
    for name in ("census-client", "census-server"):
        assert "Apache License" in (installed / "share/licenses" / name / "LICENSE").read_text()


def test_cmake_installs_into_a_plain_folder_with_the_builds_libraries(tmp_path):
    run(f"{ENVIRONMENT}/bin/cmake", "--install", BUILD, "--prefix", tmp_path / "plain")
    assert_runs_code(tmp_path / "plain", python=ENVIRONMENT, avoided=(BUILD, str(CHECKOUT)))


def test_the_client_alone(tmp_path, server):
    install("--client", "prefix")
    prefix = tmp_path / "prefix"
    assert_is_only_a_client(prefix, prefix / "libexec/census/current", server)
    assert os.listdir(prefix / "bin") == ["census"]


def test_packages_are_as_readable_as_their_index(channel):
    modes = [path.stat().st_mode for path in channel.glob("linux-64/*.conda")]
    assert modes == [(channel / "linux-64/repodata.json").stat().st_mode] * 2


def test_the_client_package(channel, server):
    environment = install_package(channel, "census-client")
    assert_is_only_a_client(environment, environment, server)


def test_the_server_package(channel):
    assert_runs_code(install_package(channel, "census-server"))


def test_requirements_follow_the_environment_file(tmp_path):
    text = (CHECKOUT / "environment.yml").read_text()
    changed = re.sub(r"- einops=.*", "- einops=0.1\n  - pandas>=2", text)
    write(tmp_path, {"changed.yml": changed, "bare.yml": "dependencies:\n  - python\n"})
    script = [
        f"{ENVIRONMENT}/bin/python",
        CHECKOUT / "deploy/packaging/requirements.py",
        "server",
        BIN,
    ]
    assert {"einops 0.1.*", "pandas >=2"} <= set(json.loads(run(*script, "changed.yml").stdout))
    assert "triton" not in run(*script, "changed.yml").stdout
    assert "triton 3.6.*" in json.loads(run(*script, "changed.yml", "--with", "triton").stdout)
    assert "The worker's runtime" in run(*script, "bare.yml", status=1).stderr


def test_upgrading_and_uninstalling_leave_other_files_alone(tmp_path, server):
    prefix = write(tmp_path / "local", {"bin/mine": "mine", "share/census/census.db": "data"})
    home = prefix / "libexec/census"
    install("--client", prefix)
    first = (home / "current").resolve()

    failing = write(tmp_path / "failing", {"micromamba": "#!/bin/sh\nexit 1\n"})
    (failing / "micromamba").chmod(0o755)
    install(prefix, status=3, variables={"PATH": f"{failing}:{os.environ['PATH']}"})
    assert (home / "current").resolve() == first

    watch = [prefix / "bin/census", "watch", "Layer", "--server", server.address]
    with subprocess.Popen(watch, stdout=subprocess.DEVNULL) as running:
        try:
            assert "is running" in install(prefix).stderr and first.exists()
            assert "Stop it first" in install("--uninstall", prefix, status=2).stderr
        finally:
            running.kill()
    install(prefix)
    assert list(home.glob("release-*")) == [(home / "current").resolve()] and not first.exists()
    assert sorted(os.listdir(prefix / "bin")) == ["census", "mine"]

    install("--uninstall", prefix)
    left = [path for path in prefix.rglob("*") if not path.is_dir()]
    assert sorted(path.read_text() for path in left) == ["data", "mine"]


@pytest.mark.parametrize("taken", ["bin/census", "libexec/census/notes", "include/census/my.h"])
def test_what_the_script_did_not_make_is_kept(tmp_path, taken):
    prefix = write(tmp_path / "prefix", {taken: "mine"})
    before = list(prefix.rglob("*"))
    assert "didn't make it" in install("--client", prefix, status=2).stderr
    assert "installed nothing" in install("--uninstall", prefix, status=2).stderr
    assert list(prefix.rglob("*")) == before and (prefix / taken).read_text() == "mine"


def test_one_install_at_a_time(tmp_path):
    home = write(tmp_path / "libexec/census", {"variant": "client"})
    lock = os.open(home, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    assert "another install" in install(tmp_path, status=2).stderr
    os.close(lock)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "say where"),
        ("a b", "one PREFIX"),
        ("--gpu a", "no option --gpu"),
        ("--client --cuda a", "not both"),
        ("--ref main a", "needs --git"),
        ("a --git", "needs a value"),
        ("--git missing a", "could not clone"),
        ("--git other --ref v9 a", "no branch, tag or commit v9"),
        ("--git other a", "is not Census"),
        ("other/file/a", "not a folder"),
    ],
)
def test_bad_usage_names_its_cause(tmp_path, words, cause):
    commit(tmp_path / "other", {"file": ""})
    assert cause in install(*words.split(), status=2).stderr
    assert os.listdir(tmp_path) == ["other"]


def candidates(*words):
    return dict(line.split("\t") for line in census("__complete", *words).stdout.splitlines())


def test_every_command_and_flag_is_completed():
    commands, seen = [[]], {}
    for command in commands:
        text = census(*command, "--help").stdout
        names = re.findall(r"^  (\w+)  ", text.partition("SUBCOMMANDS:")[2], re.MULTILINE)
        assert not names or list(candidates(*command, "")) == names
        flags = candidates(*command, "--")
        assert list(flags) == re.findall(r"^(?:  -\w,| {5}) {1,8}(--[\w-]+)", text, re.MULTILINE)
        commands += [[*command, name] for name in names]
        seen[" ".join(command)] = flags
    assert seen["token create"]["--role"] == "What it may do" and "--listen" in seen["serve"]


def test_values_are_completed_and_nothing_typed_is_run(tmp_path):
    assert list(candidates("serve", "--isolation", "")) == ["fork", "reuse"]
    assert candidates("run", "--config", "") == {}
    assert list(candidates("check", "--update", "--ju")) == ["--junit"]
    candidates("token", "create", "me", "--role", "admin", "--data", "data", "")
    assert not os.listdir(tmp_path)


COMPLETED = {
    "census tok": "census token",
    "census token rev": "census token revoke",
    "census run --format=j": "census run --format=json",
    "census run --format m": "census run --format markdown",
    "census run mod": "census run model.py",
    "census serve --log-l": "census serve --log-level",
    "censusd --isolation r": "censusd --isolation reuse",
}


def shell_with(installed, name):
    if not shutil.which(name):
        pytest.skip(f"there is no {name}")
    write(Path(), {"model.py": ""})
    return {"PATH": f"{installed}/bin:{os.environ['PATH']}", "HOME": os.getcwd(), "TERM": "dumb"}


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        ("bash --norc", "source '{}/share/bash-completion/completions/census'"),
        (
            "zsh -f",
            "bindkey -e; fpath+=('{}/share/zsh/site-functions'); autoload compinit; compinit -u",
        ),
    ],
)
def test_the_tab_key(installed, shell, setup):
    variables = shell_with(installed, shell.split()[0])
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    with subprocess.Popen(["setsid", "-c", *shell.split()], env=variables, **streams) as process:

        def enter(line):
            os.write(keyboard, f"{line}; echo ready$((1+1))\n".encode())
            screen = b""
            while b"ready2" not in screen:
                assert select.select([keyboard], [], [], 60)[0], screen
                screen += os.read(keyboard, 4096)

        try:
            enter(setup.format(installed))
            for typed in COMPLETED:
                # Ctrl-A and Ctrl-E: the completed line is echoed, and not run.
                enter(f"{typed}\t\x01echo \x05 >> lines")
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)
    assert Path("lines").read_text().splitlines() == list(COMPLETED.values())


def test_fish(installed):
    variables = shell_with(installed, "fish") | {"XDG_DATA_DIRS": f"{installed}/share"}
    for typed, line in COMPLETED.items():
        done = run("fish", "-c", f"complete --do-complete '{typed}'", variables=variables)
        assert done.stdout.splitlines()[0].partition("\t")[0] == line.split()[-1]
