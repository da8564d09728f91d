"""What a job can't see, do or use up. All files and listeners here are the tests' own."""

import errno
import os
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from census.v1 import service_pb2 as api

import archives
from harness import BIN, Server, census, layer, write

# Takes an errno, and runs a program on a kernel where Landlock's first system call, 444, gives it.
WITHOUT_LANDLOCK = """
import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 444), (0x06, 0, 0, 0x50000 | int(sys.argv.pop(1))), (0x06, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0 == prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(code)), 0, 0)
os.execv(sys.argv[1], sys.argv[1:])
"""


def info_of(server):
    return server.stub.GetServerInfo(api.GetServerInfoRequest())


def test_a_job_sees_nothing_of_the_server_or_of_another_job(tmp_path):
    leaves = "open('left', 'w').close()\ntorch.left = 1\nreturn x"
    looks = """
        import os
        assert not hasattr(torch, 'left') and not os.listdir('.') and 'SECRET' not in os.environ
        assert len(os.listdir('/proc/self/fd')) == 5  # the standard three, its socket, this listing
        return x
    """
    with Server(tmp_path / "server", "--workers", 1, environment={"SECRET": "1"}) as server:
        assert server.one(layer(leaves))["outcome"] == "OUTCOME_COMPARED"
        assert server.one(layer(looks))["outcome"] == "OUTCOME_COMPARED"


def test_a_job_cannot_reach_files_sockets_or_programs(server, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        attempts = [
            f"open({str(server.folder / 'data/census.db')!r}, 'rb')",
            f"open({str(tmp_path / 'written')!r}, 'w')",
            f"import socket\nsocket.socket().connect({listener.getsockname()})",
            "import os\nos.fork()",
            "import os\nos.execv('/bin/true', ['true'])",
            "import os\nos.kill(os.getppid(), 0)",
            f"open('/proc/{server.process.pid}/environ')",
            "import os\nos.listdir('..')",
        ]
        found = server.examine(
            {f"{i}.py": layer(f"{text}\nreturn x") for i, text in enumerate(attempts)}
        )
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    exceptions = [member["failure"]["exception"] for member in found.values()]
    assert exceptions == ["PermissionError"] * len(attempts)
    assert not (tmp_path / "written").exists()


def test_jobs_leave_no_files_behind(server):
    pid = server.one(layer("import os\nreturn x * 0 + os.getpid()"))["output"]["values"][0]
    assert not list(Path("/dev/shm").glob(f"__KMP_REGISTERED_LIB_{pid}_*"))


def test_a_job_gets_only_its_own_files(server):
    other = server.request({"secret.py": "KEY = 1"}).repositories[0].files[0].sha256
    frame = bytes([66, 0, 0, 0, 10, 64]) + other.encode()
    member = server.one(layer(f"import os\nos.write(3, {frame})\nraise KeyError(os.read(3, 99))"))
    assert "a file that is not its own" in member["failure"]["message"]


def test_an_archive_that_unpickles_code_does_so_in_the_sandbox(server, tmp_path):
    class Writes:
        def __reduce__(self):
            return exec, (
                f"try: open({str(tmp_path / 'written')!r}, 'w')\nexcept OSError as e: raise KeyError(type(e))",
            )

    (tmp_path / "good.pt2").write_bytes(archives.exported(torch.nn.ReLU(), 8))
    with zipfile.ZipFile("good.pt2") as good, zipfile.ZipFile("bad.pt2", "w") as bad:
        for name in good.namelist():
            is_pickle = "sample_inputs" in name
            bad.writestr(
                name, archives.saved(torch.save, Writes()) if is_pickle else good.read(name)
            )
    member = server.examine({"bad.pt2": Path("bad.pt2").read_bytes()})["bad.pt2"]
    assert "PermissionError" in str(member["failure"]) and not (tmp_path / "written").exists()


@pytest.mark.parametrize(
    ("greed", "said"),
    [
        ("for i in range(5):\n    open(str(i), 'w').truncate(60 << 20)", "over 256 MiB of scratch"),
        (
            "files = [tempfile.TemporaryFile() for _ in range(5)]\n[f.truncate(60 << 20) for f in files]",
            "over 256 MiB of scratch",
        ),
        (
            "for _ in range(5):\n    with tempfile.TemporaryFile() as f:\n        ctypes.CDLL(None).mmap(0, 1, 1, 1, f.fileno(), 0)",
            "over 256 MiB of scratch",
        ),
        ("for i in range(1001):\n    os.mkdir(str(i))", "over 1000 scratch files"),
        (
            "threading.stack_size(1 << 16)\nfor _ in range(256):\n    threading.Thread(target=time.sleep, args=[99]).start()",
            "over 256 threads",
        ),
        ("open('large', 'w').truncate(65 << 20)", "File too large"),
    ],
)
def test_scratch_files_and_threads_are_capped(server, greed, said):
    source = layer(f"import ctypes, os, tempfile, threading, time\n{greed}\ntime.sleep(20)")
    assert said in server.one(source)["failure"]["message"]


def test_a_job_may_stay_just_under_those_caps(server):
    modest = """
        import os, time
        if not os.listdir('.'):
            for i in range(1000):
                open(str(i), 'w').truncate(64 << 20 if i < 4 else 0)
            time.sleep(0.2)
        return x
    """
    assert server.one(layer(modest))["outcome"] == "OUTCOME_COMPARED"


def test_a_reply_is_capped(server):
    huge = "return type('T' * 300_000, (tuple,), {})([x])"
    assert "over 262144 bytes besides its values" in server.one(layer(huge))["failure"]["message"]
    many = server.one(layer("return x.new_ones(1 << 22), x"))
    assert "more than 4194304 values" in many["failure"]["message"]
    noisy = server.one(layer("import os\nprint('x' * 99999)\nos._exit(1)"))
    assert len(noisy["failure"]["log"]) == 4096


@pytest.mark.parametrize(
    ("error", "advice"),
    [(errno.ENOSYS, "Linux 5.13"), (errno.EOPNOTSUPP, "lsm="), (errno.EPERM, "seccomp filter")],
)
def test_a_server_refuses_to_run_without_landlock_and_says_why_it_has_none(tmp_path, error, advice):
    root = write(tmp_path / "repo", {"m.py": layer("return x")})
    run = [sys.executable, "-c", WITHOUT_LANDLOCK, str(error), BIN / "census", "run", root, "--all"]
    refused = subprocess.run(run, capture_output=True, text=True, check=False)
    assert refused.returncode == 3
    assert advice in refused.stderr and "--allow-unsandboxed" in refused.stderr


def test_a_server_runs_without_a_guard_if_told_to(server, tmp_path):
    assert list(info_of(server).sandbox) == ["landlock", "seccomp", "rlimits"]
    wrapper = [sys.executable, "-c", WITHOUT_LANDLOCK, str(errno.ENOSYS)]
    with Server(tmp_path / "server", "--workers=1", "--allow-unsandboxed", under=wrapper) as bare:
        info = info_of(bare)
        assert list(info.sandbox) == ["seccomp", "rlimits"] and "landlock" in info.sandbox_gaps[0]
        assert "warning running without landlock" in bare.log.read_text()
        assert bare.one(layer("return x"))["outcome"] == "OUTCOME_COMPARED"
        assert bare.one(layer("import os\nos.fork()"))["failure"]["exception"] == "PermissionError"


def test_a_store_that_jobs_could_read_is_refused(tmp_path):
    flags = ["--workers=1", "--data", tmp_path / "data", "--python-path", tmp_path]
    assert f"a job can read {tmp_path}/data/census.db" in census("serve", *flags, status=3).stderr


def test_it_needs_no_privilege(tmp_path):
    # Root becomes a user without capabilities, who still owns the checkout.
    wrapper = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    if subprocess.run([*wrapper, "true"], check=False).returncode != 0:
        pytest.skip("root can't give up its privilege here")
    with Server(tmp_path / "server", "--workers=1", under=wrapper) as server:
        assert "CapEff:\t0000000000000000" in Path(f"/proc/{server.process.pid}/status").read_text()
        assert len(info_of(server).sandbox) == 3
        hidden = server.one(layer("import os, time\nos.mkdir('hidden', 0o300)\ntime.sleep(20)"))
        assert "a scratch folder that can't be read" in hidden["failure"]["message"]
        assert server.one(layer("return x"))["outcome"] == "OUTCOME_COMPARED"
