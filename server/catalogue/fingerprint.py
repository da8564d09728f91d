"""Prints fingerprints.tsv: runs the references through a census, with the client given."""

import ast
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

REFERENCES = Path(__file__).with_name("references.py")
OTHER_SIZES = ("width_21", "width_18")


def fingerprints(client: str) -> Iterator[str]:
    titles = {
        node.name: title
        for node in ast.parse(REFERENCES.read_text()).body
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and (title := ast.get_docstring(node))
    }
    command = [client, "run", str(REFERENCES), "--format=json", *(f"--name={n}" for n in titles)]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    censuses = {census["name"]: census for census in report["censuses"]}
    for name, title in titles.items():
        [bucket] = censuses[name]["buckets"]
        [member] = bucket["clusters"][0]["members"]
        if not member["family"]:
            raise SystemExit(f"{name} has no family: {member['no_family_reason']}")
        digests = {probe["name"]: probe["digest"] for probe in member["probes"]}
        others = (digests.get(probe) or "-" for probe in OTHER_SIZES)
        yield "\t".join([title, name, member["family"], *others])


if __name__ == "__main__":
    print(*fingerprints(sys.argv[1]), sep="\n")
