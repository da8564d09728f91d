"""Writes the inputs that each fuzzer starts from. Usage: seeds.py FOLDER"""

import base64
import re
import struct
import sys
from pathlib import Path

from census.internal.v1 import worker_pb2 as wire
from census.v1.arguments_pb2 import Arguments
from google.protobuf import text_format

CHECKOUT = Path(__file__).resolve().parents[2]
ARGUMENTS = """
    init { name: "dim" value { python: "8" } }
    call { name: "x" value { array { shape: [2, 4, 8] dtype: "float32" } } }
    call { name: "pair" value { tuple { items { array { shape: [3] dtype: "int64" } } items { python: "None" } } } }
"""


def run(scale):
    values = [scale * value for value in (1, -2, 0.5, 4)]
    output = (
        f'output {{ structure: "*" arrays {{ shape: [2, 2] dtype: "float64" values: {values} }} }}'
    )
    names = ["unit", "large", "small", "large_weights", "long", "far", "dropout"]
    moments = f"{{ mean: {scale} mean_magnitude: {scale} root_mean_square: {scale} }}"
    texts = [
        'progress { failure { stage: STAGE_CALL message: "so far" } }',
        f"answer {{ arguments {{ {ARGUMENTS} }} {output} }}",
        'probe_group { name: "unit" need: NEED_FAMILY }',
        *(f'probed {{ probes {{ name: "{name}" {output} }} }}' for name in names),
        f'probed {{ probes {{ name: "unit" variant: VARIANT_SWAPPED_AXES {output} }} }}',
        f"""probed {{ findings {{ kind: FINDING_KIND_MUTATES_INPUT argument: "x" }} masks {{ argument: "m" }}
            trace {{ operations {{ name: "x" given: true variable: true results {{ mean: 7 }} }}
                operations {{ name: "mul" variable: true operands {{ moments {{ mean: 7 }} }} results {moments} }}
                operations {{ name: "return" operands {{ producer: 1 moments {moments} }} }} }} }}""",
        "finished {}",
    ]
    bodies = (text_format.Parse(text, wire.ChildMessage()).SerializeToString() for text in texts)
    return b"".join(struct.pack("<I", len(body)) + body for body in bodies)


def main(folder):
    manual = (CHECKOUT / "docs/reference/configuration.md").read_bytes()
    seeds = {
        "replies": [run(1) + run(1), run(1) + run(2)],
        "bucket_keys": [text_format.Parse(ARGUMENTS, Arguments()).SerializeToString()],
        "cursors": [b"e17", base64.urlsafe_b64encode(b"after\nAttention\n1a2b")],
        "config": re.findall(rb"```toml\n(.*?)```", manual, re.DOTALL),
        "lock": [lock.read_bytes() for lock in (CHECKOUT / "tests/e2e/data").glob("*.lock")],
    }
    for target, inputs in seeds.items():
        assert inputs, target
        (folder / target).mkdir(parents=True)
        for number, content in enumerate(inputs):
            (folder / target / f"seed{number}").write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
