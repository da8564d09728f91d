// Notices when submitted code changes a library, as in `torch.nn.Linear.forward = …`. That can't be
// undone with confidence, so a reused child that has seen it is replaced.

#pragma once

#include <pybind11/pybind11.h>

namespace census {

// `target` is a dict or a class. With `strict`, a change also counts if submitted code has a
// library make it.
void WatchForPatches(const pybind11::handle& target, bool strict);

bool SawPatch();

}  // namespace census
