#include "server/worker/process/patch_watch.h"

#include <string_view>

#include <absl/strings/match.h>

namespace census {
namespace {

namespace py = pybind11;

bool saw_patch = false;

std::string_view FileOf(PyFrameObject* frame) {
  const auto code =
      py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  PyObject* name = reinterpret_cast<PyCodeObject*>(code.ptr())->co_filename;
  const char* text = PyUnicode_AsUTF8(name);
  return text != nullptr ? text : "";
}

// Whether the running code is submitted, or with `through_libraries`, was called by such code.
// What an import or the loader does is never a patch.
bool IsSubmitted(bool through_libraries) {
  auto frame = py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (frame) {
    auto* raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
    const std::string_view file = FileOf(raw);
    if (file.starts_with("/submitted/") || file == "<argument>") return true;
    if (!through_libraries || file.starts_with("<frozen importlib") ||
        absl::StrContains(file, "/census_worker/"))
      break;
    frame = py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetBack(raw)));
  }
  return false;
}

template <bool kStrict>
int OnChange(PyDict_WatchEvent event, PyObject* /*dict*/, PyObject* /*key*/, PyObject* /*value*/) {
  if (saw_patch || event == PyDict_EVENT_DEALLOCATED) return 0;
  const py::error_scope keep_pending_error;
  // Libraries add names of their own as they load parts lazily.
  saw_patch = IsSubmitted(kStrict && event != PyDict_EVENT_ADDED);
  return 0;
}

}  // namespace

void WatchForPatches(const py::handle& target, bool strict) {
  static const int kStrictWatcher = PyDict_AddWatcher(OnChange<true>);
  static const int kLenientWatcher = PyDict_AddWatcher(OnChange<false>);
  const auto dict = PyType_Check(target.ptr()) ? py::reinterpret_steal<py::object>(PyType_GetDict(
                                                     reinterpret_cast<PyTypeObject*>(target.ptr())))
                                               : py::reinterpret_borrow<py::object>(target);
  if (dict && PyDict_Watch(strict ? kStrictWatcher : kLenientWatcher, dict.ptr()) != 0)
    throw py::error_already_set();
}

bool SawPatch() { return saw_patch; }

}  // namespace census
