#pragma once

#include <memory>
#include <string>

#include "server/worker/formats/subject.h"

namespace census {

// Loads a TorchScript archive with LibTorch alone. Throws Refusal.
std::unique_ptr<Subject> LoadTorchScript(std::string archive, v1::Arguments declared);

}  // namespace census
