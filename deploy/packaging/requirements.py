"""Prints the conda packages that a built component needs to run, as a JSON list of specs.

Nothing is pinned here. The libraries are those that the programs link, at the versions in the
environment that runs this file. The Python packages are a section of that environment's file.
"""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

PROGRAMS = {"client": ["census"], "server": ["census", "censusd", "census-worker"]}
RUNTIME_HEADING = "# The worker's runtime"
# Later releases of these keep the ABI. Of any other library, only the version linked is safe.
STABLE = {"libgcc", "libstdcxx", "libpq", "libpython", "libsqlite", "openssl"}


def pins(lines: list[str]) -> dict[str, str]:
    """From `- name=1.2` or `- name=1.2.3=build*`, what follows the name in a spec."""
    found = {}
    for line in lines:
        if match := re.match(r"\s+- ([\w.-]+)\s*([^#]*)", line):
            name, pin = match[1], match[2].strip()
            if fuzzy := re.fullmatch(r"=([\w.]+?)(?:\.\*)?(?:=(\S+))?", pin):
                pin = f"{fuzzy[1]}.* {fuzzy[2] or ''}".strip()
            found[name] = pin
    return found


def runtime_section(environment_file: Path) -> list[str]:
    _, heading, rest = environment_file.read_text().partition(RUNTIME_HEADING)
    if not heading:
        sys.exit(f'census: {environment_file} has no section "{RUNTIME_HEADING}" to install')
    return re.split(r"\n *#", rest)[0].splitlines()


def linked_libraries(program: Path) -> set[str]:
    readelf = Path(sys.prefix, "bin/x86_64-conda-linux-gnu-readelf")
    dynamic = subprocess.check_output([readelf, "--dynamic", program], text=True)
    return set(re.findall(r"\(NEEDED\).*\[(.+)\]", dynamic))


def linked_packages(programs: list[Path], pinned: dict[str, str]) -> dict[str, str]:
    files = {f"lib/{name}" for program in programs for name in linked_libraries(program)}
    found = {}
    for record in Path(sys.prefix, "conda-meta").glob("*.json"):
        package = json.loads(record.read_text())
        name, version = package["name"], package["version"]
        if name == "sysroot_linux-64":
            found["__glibc"] = f">={version}"
        elif files.isdisjoint(package["files"]):
            continue
        elif name in STABLE:
            found[name] = ",".join(filter(None, [f">={version}", pinned.get(name)]))
        else:
            found[name] = f"=={version}"
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("component", choices=PROGRAMS)
    parser.add_argument("programs", type=Path, help="the build's bin folder")
    parser.add_argument("environment_file", type=Path)
    parser.add_argument("--with", dest="further", nargs="+", default=[], metavar="PACKAGE")
    given = parser.parse_args()
    pinned = pins(given.environment_file.read_text().splitlines())
    needed = linked_packages([given.programs / name for name in PROGRAMS[given.component]], pinned)
    needed |= {name: pinned.get(name, "") for name in given.further}
    # The client reads checkouts with it.
    needed["git"] = ">=2.31"
    if given.component == "server":
        needed |= pins(runtime_section(given.environment_file))
    print(json.dumps([f"{name} {pin}".strip() for name, pin in sorted(needed.items())]))


if __name__ == "__main__":
    main()
