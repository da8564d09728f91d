"""Runs clang-tidy on every source file of a finished build, but not again on what has passed.

Usage: tidy.py BUILD CACHE
"""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def main(build: Path, cache: Path) -> int:
    workspace = build.parent
    settings = (workspace / "source/.clang-tidy").read_bytes()

    def passes(entry: dict[str, str]) -> bool:
        target = os.path.relpath(build / entry["output"], build)
        listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps", target], text=True)
        inputs = (
            (build / line.strip()).absolute()
            for line in listing.splitlines()
            if line.startswith(" ")
        )
        # The command names the environment, so the installed headers need no hashing.
        key = hashlib.sha256(settings + entry["command"].replace(str(workspace), "").encode())
        for path in (Path(os.path.normpath(path)) for path in inputs):
            if path.is_relative_to(workspace):
                key.update(path.read_bytes())
        key.update(Path(entry["file"]).read_bytes())
        stamp = cache / key.hexdigest()
        if not stamp.exists():
            command = ["clang-tidy", "--quiet", "-p", str(build), entry["file"]]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode != 0:
                print(done.stdout or done.stderr, flush=True)
                return False
            stamp.touch()
        return True

    cache.mkdir(parents=True, exist_ok=True)
    entries = json.loads((build / "compile_commands.json").read_text())
    own = [entry for entry in entries if not Path(entry["file"]).is_relative_to(build)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(passes, own))
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
