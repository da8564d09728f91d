"""A wait is never silent."""

import contextlib
import os
import pty
import subprocess

from harness import BIN, PROGRESS, layer, start

SLOW = layer("return x") + "\nimport time\nLayer.waited = time.sleep(1.5)\n"


def slow_diff(server):
    root = server.checkout({"a.py": SLOW, "b.py": layer("return x + 0")})
    return "diff", f"{root}/a.py:Layer", f"{root}/b.py:Layer", "--server", server.address


def test_a_long_diff_says_so_in_a_log(server):
    with start(*slow_diff(server)) as client:
        line = client.stderr.readline()
        client.kill()
    assert PROGRESS.match(line)
    assert line.startswith("census: comparing (")


def test_a_terminal_has_the_progress_erased_before_the_report(server):
    controller, terminal = pty.openpty()
    with subprocess.Popen([BIN / "census", *slow_diff(server)], stdout=terminal, stderr=terminal):
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(controller, 65536):
                shown += chunk
    progress, _, report = shown.rpartition(b"\r\x1b[K")
    assert b"comparing (" in progress
    assert b"\n" not in progress
    assert report.startswith(b"Verdict: the same")
