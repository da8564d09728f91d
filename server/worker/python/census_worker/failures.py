"""Turns an exception from submitted code into an outcome."""

import bdb
import contextlib
import re
import traceback
from collections.abc import Iterator
from types import FrameType

import torch

from census_worker.host import Json
from census_worker.kernels.log import NeedsGpu, log
from census_worker.load.unavailable import Unavailable
from census_worker.packages.finder import explain_link_error
from census_worker.submitted import ROOT, location

_MAX_MESSAGE = 1000
# To explain that a GPU is out of memory, torch asks NVML for its processes. The sandbox denies that.
_NO_PROCESS_LIST = "NVML_SUCCESS =="
_OUT_OF_MEMORY = re.compile(
    r"can't allocate memory|not enough memory|out of memory|std::bad_alloc|Cannot allocate memory"
)
# What torch and Triton say, with and without CUDA in the build.
_NO_GPU = re.compile(
    r"not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|0 active drivers|requires CUDA|"
    r"dummy base class (Stream|Event|CUDAGraph)|cudaGetDeviceCount|"
    # The operations of sparse arrays lack a dense form on any device.
    r"(?<!aten::_values' with arguments )(?<!aten::_indices' with arguments )from the 'CPU' backend"
)
_INSISTS_ON_A_GPU = re.compile(
    r"(?i)is_cuda|cuda\.is_available|device.*cuda|(on|only|requires?|needs?) (an? |the )?(cuda|gpu)|"
    r"(cuda|gpu) (tensor|device|only|is (not available|required))"
)


class Refusal(Exception):
    """Carries an Answer to the C++ side."""

    def __init__(self, answer: Json) -> None:
        super().__init__(answer["failure"]["message"])
        self.answer = answer


@contextlib.contextmanager
def refusing(stage: str) -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except BaseException as error:
        raise Refusal(answer_for(error, stage)) from None


def answer_for(error: BaseException, stage: str) -> Json:
    frames = submitted_frames(error)
    # What the failed call allocated is still held by its frames.
    traceback.clear_frames(error.__traceback__)
    cause = explain_link_error(_root_cause(error, frames))
    message = message_of(cause)
    if _NO_PROCESS_LIST in message:
        message = "CUDA out of memory"
    elif isinstance(cause, bdb.BdbQuit):
        message = "it stops in the debugger, at or just before this line"
    failure: Json = {"stage": stage, "exception": type(cause).__name__, "message": message}
    if isinstance(cause, SyntaxError) and (cause.filename or "").startswith(ROOT):
        failure["location"] = location(cause.filename or "", cause.lineno or 1)
    elif frames:
        failure["location"] = location(frames[-1][0].f_code.co_filename, frames[-1][1])

    outcome = "OUTCOME_RAISED"
    if isinstance(cause, MemoryError) or _OUT_OF_MEMORY.search(message):
        outcome = "OUTCOME_OUT_OF_MEMORY"
    elif package := _missing_package(cause):
        outcome = "OUTCOME_MISSING_DEPENDENCY"
        failure["missing_package"] = package
    elif _needs_a_gpu(cause, failure):
        outcome = "OUTCOME_NEEDS_GPU"
    return {"outcome": outcome, "failure": failure}


def message_of(error: BaseException) -> str:
    try:
        message = re.sub(r" at 0x[0-9a-f]+", "", str(error)).replace(ROOT, "")
    except Exception:
        return ""
    return message.strip()[:_MAX_MESSAGE]


def submitted_frames(error: BaseException) -> list[tuple[FrameType, int]]:
    """With their lines, outermost first."""
    frames = traceback.walk_tb(error.__traceback__)
    return [(frame, line) for frame, line in frames if frame.f_code.co_filename.startswith(ROOT)]


def _needs_a_gpu(error: BaseException, failure: Json) -> bool:
    if torch.cuda.is_initialized():
        return False
    line = failure.get("location", {}).get("text", "")
    insists = line.startswith(("assert", "raise")) and _INSISTS_ON_A_GPU.search(
        line + failure["message"]
    )
    insists = insists and not log.has_stand_in
    return bool(isinstance(error, NeedsGpu) or insists or _NO_GPU.search(failure["message"]))


def _root_cause(error: BaseException, frames: list[tuple[FrameType, int]]) -> BaseException:
    if isinstance(error, NameError) and frames:
        star_error: BaseException = frames[-1][0].f_globals.get("__census_star_error__", error)
        return star_error
    if Unavailable.last_error and Unavailable.__name__ in message_of(error):
        return Unavailable.last_error
    return error


def _missing_package(error: BaseException) -> str:
    link: BaseException | None = error
    while isinstance(link, ImportError):
        if isinstance(link, ModuleNotFoundError) and link.name:
            return link.name
        link = link.__cause__ or link.__context__
    # Code may keep the error of an optional import, and quote it once it needs the package.
    quoted = re.search(r"No module named '([\w.]+)'", message_of(error))
    # A library may name the optional package that one of its functions needs.
    quoted = quoted or re.search(r"requires (?:the )?'([\w.-]+)'", message_of(error))
    return quoted[1] if quoted and isinstance(error, ImportError) else ""
