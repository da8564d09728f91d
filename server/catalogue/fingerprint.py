"""Prints fingerprints.tsv: runs the references through a census, with the client given."""

import ast
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

REFERENCES = Path(__file__).with_name("references.py")


def _brief(value: object) -> object:
    """Without the lines, which no reader has, and the fields that are unset."""
    if isinstance(value, dict):
        kept = {name: _brief(item) for name, item in value.items() if name != "location"}
        return {name: item for name, item in kept.items() if item and item != "0"}
    return list(map(_brief, value)) if isinstance(value, list) else value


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
        if not member["family"] or member["probe_notes"]:
            why = member["no_family_reason"] or " ".join(member["probe_notes"])
            raise SystemExit(f"{name} is no plain family: {why}")
        portrait = json.dumps(_brief(bucket["families"][0]["portrait"]), separators=(",", ":"))
        yield "\t".join([title, name, portrait])


if __name__ == "__main__":
    print(*fingerprints(sys.argv[1]), sep="\n")
