#pragma once

#include <filesystem>
#include <fstream>
#include <string_view>

#include <gtest/gtest.h>

#include "server/ipc/scratch.h"

namespace census {

// A test with an empty folder of its own.
class ScratchTest : public testing::Test {
 protected:
  ~ScratchTest() override { RemoveScratchFolder(folder_); }

  std::filesystem::path Write(const std::filesystem::path& name, std::string_view text = "") const {
    std::filesystem::create_directories((folder_ / name).parent_path());
    std::ofstream(folder_ / name) << text;
    return folder_ / name;
  }

  const std::filesystem::path folder_ =
      std::filesystem::canonical(MakeScratchFolder("census-test").value());
};

}  // namespace census
