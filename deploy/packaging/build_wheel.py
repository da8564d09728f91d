"""Builds the wheel: client/python, the gRPC stubs, and the client with the libraries that it loads.

It runs in the build's environment, which has protoc, pip and those libraries.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parents[2]
ENVIRONMENT = Path(sys.prefix)


def installed_packages() -> list[dict[str, Any]]:
    return [json.loads(record.read_text()) for record in ENVIRONMENT.glob("conda-meta/*.json")]


def add_client(program: Path, installed: Path, folder: Path) -> set[str]:
    """`installed` is the program with a relative path to its libraries. Returns their names."""
    (folder / "bin").mkdir(parents=True)
    (folder / "lib").mkdir()
    shutil.copy(installed, folder / "bin")
    loaded = re.findall(r"=> (.+) \(0x", subprocess.check_output(["ldd", program], text=True))
    own = [
        Path(file) for file in loaded if Path(file).resolve().is_relative_to(ENVIRONMENT.resolve())
    ]
    for library in own:
        shutil.copy(library, folder / "lib")
    return {f"lib/{library.name}" for library in own}


def add_licences(libraries: set[str], folder: Path) -> None:
    folder.mkdir()
    shutil.copy(CHECKOUT / "LICENSE", folder)
    bundled = [p for p in installed_packages() if not libraries.isdisjoint(p["files"])]
    lines = sorted(f"{p['name']} {p['version']}: {p['license']}\n" for p in bundled)
    (folder / "BUNDLED").write_text("".join(lines))
    for package in bundled:
        # Only the package cache has the texts.
        texts = Path(package.get("link", {}).get("source", ""), "info/licenses")
        if texts.is_dir():
            shutil.copytree(texts, folder / package["name"])


def add_stubs(folder: Path) -> None:
    protos = CHECKOUT / "proto"
    subprocess.run(
        [
            ENVIRONMENT / "bin/protoc",
            f"--proto_path={protos}",
            f"--plugin=protoc-gen-grpc={ENVIRONMENT}/bin/grpc_python_plugin",
            *(f"--{kind}_out={folder}" for kind in ("python", "pyi", "grpc")),
            *protos.glob("census/v1/*.proto"),
        ],
        check=True,
    )
    (folder / "census/v1/__init__.py").touch()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the built client")
    parser.add_argument("installed", type=Path, help="the same, installed for a conda environment")
    parser.add_argument("folder", type=Path, help="where the wheel goes")
    given = parser.parse_args()
    [glibc] = (p["version"] for p in installed_packages() if p["name"] == "sysroot_linux-64")
    platform = f"manylinux_{glibc.replace('.', '_')}_x86_64"
    with tempfile.TemporaryDirectory() as temporary:
        source, built = Path(temporary, "source"), Path(temporary, "built")
        shutil.copytree(CHECKOUT / "client/python", source)
        (source / "VERSION").write_bytes(subprocess.check_output([given.program, "--version"]))
        (source / "setup.cfg").write_text(f"[bdist_wheel]\nplat_name = {platform}\n")
        libraries = add_client(given.program, given.installed, source / "census/client")
        add_licences(libraries, source / "licenses")
        add_stubs(source)
        offline = ["--no-build-isolation", "--no-deps", "--no-index", "--no-cache-dir"]
        pip = [sys.executable, "-I", "-m", "pip", "wheel", "--quiet", *offline]
        subprocess.run([*pip, "--wheel-dir", built, source], check=True, stdout=sys.stderr)
        [wheel] = built.iterdir()
        print(shutil.copy(wheel, given.folder))


if __name__ == "__main__":
    main()
