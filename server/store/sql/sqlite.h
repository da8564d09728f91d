#pragma once

#include <filesystem>
#include <memory>

#include "server/store/sql/database.h"

namespace census {

// One connection, on which transactions take turns. Creates the file.
absl::StatusOr<std::unique_ptr<Database>> OpenSqlite(const std::filesystem::path& file);

// Writes one consistent state to a new file. It holds up no writer.
absl::Status CopySqlite(const std::filesystem::path& file, const std::filesystem::path& copy);

}  // namespace census
