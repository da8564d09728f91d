"""Runs clang-tidy on every batch of source files in a finished build, but not again on what has passed.

Usage: tidy.py BUILD CACHE JOBS
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

type Entry = dict[str, str]


def split(entry: Entry) -> tuple[list[str], str | None]:
    """A compile command's flags, and the header that GCC has precompiled for it."""
    words = shlex.split(entry["command"])[1:]
    words = [word for word in words[: words.index("-o")] if word != "-Winvalid-pch"]
    if "-include" not in words:
        return words, None
    at = words.index("-include")
    return words[:at] + words[at + 2 :], words[at + 1]


def key_of(entry: Entry, build: Path) -> str:
    workspace = build.parent
    target = os.path.relpath(build / entry["output"], build)
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps", target], text=True)
    inputs = (
        os.path.normpath(build / line.strip())
        for line in listing.splitlines()
        if line.startswith(" ")
    )
    # The command names the environment, so the installed headers need no hashing.
    key = hashlib.sha256(entry["command"].replace(str(workspace), "").encode())
    for path in map(Path, [f"{workspace}/source/.clang-tidy", entry["file"], *inputs]):
        if path.is_relative_to(workspace) and path.suffix != ".gch":
            key.update(path.read_bytes())
    return key.hexdigest()


def main(build: Path, cache: Path, jobs: int, scratch: Path) -> int:
    cache.mkdir(parents=True, exist_ok=True)
    entries = json.loads((build / "compile_commands.json").read_text())
    own = [entry for entry in entries if Path(entry["file"]).parent.name == "Unity"]
    stamps = ((entry, cache / key_of(entry, build)) for entry in own)
    pending = [(entry, stamp) for entry, stamp in stamps if not stamp.exists()]

    def precompile(header: str) -> Path:
        """Clang can't read GCC's."""
        flags, _ = split(next(entry for entry in entries if entry["file"] == f"{header}.cxx"))
        output = scratch / f"{Path(header).parent.name}.pch"
        subprocess.run(
            [
                "clang",
                "--driver-mode=g++",
                "-w",
                "-c",
                *flags,
                "-fpch-instantiate-templates",
                header,
                "-o",
                output,
            ],
            check=True,
        )
        return output

    def passes(entry: Entry, stamp: Path) -> bool:
        flags, header = split(entry)
        flags += ["-include-pch", str(precompiled[header])] if header else []
        config = f"--config-file={build.parent}/source/.clang-tidy"
        command = ["clang-tidy", "--quiet", config, entry["file"], "--", *flags]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            stamp.touch()
        else:
            print(done.stdout or done.stderr, flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(jobs) as pool:
        headers = list({header for entry, _ in pending if (header := split(entry)[1])})
        precompiled = dict(zip(headers, pool.map(precompile, headers), strict=True))
        failed = list(pool.map(lambda item: passes(*item), pending)).count(False)
    print(f"clang-tidy: {len(own) - failed} of {len(own)} batches are clean")
    return 0 if own and not failed else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), Path(folder)))
