"""Tells by its content what a file is that isn't Python source."""

import hashlib
import io
import json
import zipfile
import zlib
from dataclasses import dataclass, field

_INSTEAD = "Submit the Python source, or an archive from torch.export.save or torch.jit.save."
_CHECKPOINT = f"this is a checkpoint from torch.save, which holds no code. {_INSTEAD}"
_MAX_UNPACKED = 4 << 30
# These record where and when an archive was made, and not what it computes.
_INCIDENTAL = (".debug_pkl", "serialization_id")
_EXPORT_LOADERS = ["torch.export.pt2_archive._package", "torch._export.serde.serialize"]


@dataclass(frozen=True)
class Artifact:
    code_sha: str
    form: str = "FORM_UNSPECIFIED"
    # Why it can't be run, and what to send instead.
    problem: str = ""
    imports: list[str] = field(default_factory=list)


def is_zip(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04")


def identify(data: bytes) -> Artifact | None:
    """Returns None for text that may be source."""
    sha = hashlib.sha256(data).hexdigest()
    if is_zip(data):
        try:
            return _identify_zip(zipfile.ZipFile(io.BytesIO(data)), sha)
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError):
            problem = "this archive is truncated or damaged. Save or download it again."
            return Artifact(sha, problem=problem)
    problem = _problem_with(data)
    return Artifact(sha, problem=problem) if problem else None


def _problem_with(data: bytes) -> str:
    head = data[:4096]
    if not data:
        return f"this file is empty. {_INSTEAD}"
    if head.startswith(b"version https://git-lfs"):
        return "this is a Git LFS pointer, not the file. Run `git lfs pull`, and submit again."
    if head.startswith(b"\x80") and head[1:2] in b"\x02\x03\x04\x05":
        is_torch = b"torch" in data or b"\x8a\x0a\x6c\xfc\x9c" in head
        return _CHECKPOINT if is_torch else f"this is a pickle, which we don't run. {_INSTEAD}"
    if head[8:9] == b"{" and head[4:8] == bytes(4):
        return f"this is a safetensors checkpoint, which holds weights and no code. {_INSTEAD}"
    if head[:1] == b"\x08" and head[2:3] in (b"\x12", b"\x1a", b"\x22", b"\x28", b"\x32", b"\x3a"):
        return f"this is an ONNX model, which PyTorch doesn't run. {_INSTEAD}"
    if head.startswith(b"\x7fELF"):
        return f"this is a compiled library, such as AOTInductor makes. {_INSTEAD}"
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        return "this text is in UTF-16, which Python doesn't read. Save it as UTF-8."
    if b"\0" in head:
        return f"this file is in no format that we know. {_INSTEAD}"
    return ""


def _identify_zip(archive: zipfile.ZipFile, sha: str) -> Artifact:
    if sum(entry.file_size for entry in archive.infolist()) > _MAX_UNPACKED:
        return Artifact(sha, problem=f"this archive unpacks to over {_MAX_UNPACKED >> 30} GiB.")
    # All entries are in one folder, which is named after the file.
    entries = {name.partition("/")[2] or name: name for name in archive.namelist()}
    if any(name.startswith("data/aotinductor/") for name in entries):
        problem = "this is an AOTInductor package, which holds machine code. Submit the archive "
        return Artifact(sha, problem=problem + "that torch.export.save writes before compiling.")
    if "constants.pkl" in entries:
        return Artifact(_hash(archive, entries), "FORM_TORCHSCRIPT")
    programs = [name for name in entries if is_program(name)]
    if programs:
        graph = archive.read(entries[programs[0]])
        imports = [*_EXPORT_LOADERS, *(["torchvision"] if b"ops.torchvision" in graph else [])]
        return Artifact(_hash(archive, entries), "FORM_EXPORTED_PROGRAM", imports=imports)
    if "data.pkl" in entries:
        return Artifact(sha, problem=_CHECKPOINT)
    return Artifact(sha, problem=f"this zip file is not a PyTorch archive. {_INSTEAD}")


def is_program(name: str) -> bool:
    in_models = name.startswith("models/") and name.endswith(".json")
    return in_models or name == "serialized_exported_program.json"


def _hash(archive: zipfile.ZipFile, entries: dict[str, str]) -> str:
    digest = hashlib.sha256()
    for name, full_name in sorted(entries.items()):
        if name.endswith(_INCIDENTAL):
            continue
        digest.update(name.encode() + b"\0")
        with archive.open(full_name) as content:
            if is_program(name):
                digest.update(repr(json.load(content, object_hook=_without_places)).encode())
            while chunk := content.read(1 << 20):
                digest.update(chunk)
    return digest.hexdigest()


def _without_places(node: dict[str, object]) -> dict[str, object]:
    return {key: value for key, value in node.items() if key not in ("stack_trace", "from_node")}
