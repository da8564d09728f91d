#include "client/project/upload.h"

#include <re2/re2.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "client/errors.h"
#include "client/project/text_file.h"
#include "proto/support/file_limit.h"
#include "proto/support/sha256.h"
#include "proto/support/source_path.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

std::string CodeCellsOf(const fs::path& notebook) {
  // Python writes these into outputs, though JSON lacks them. A line can't end within a string.
  static const RE2 kNotFinite(R"((?m)(?:NaN|-?Infinity)(,?\r?)$)");
  std::string text = ReadText(notebook);
  RE2::GlobalReplace(&text, kNotFinite, R"(null\1)");
  // Jupyter makes such a file before it first saves.
  if (absl::StripAsciiWhitespace(text).empty()) return "";
  json code = json::array();
  try {
    json whole = json::parse(text);
    // Version 3 has worksheets, and calls the code `input`.
    const json sheets = whole.contains("worksheets") ? std::move(whole["worksheets"])
                                                     : json::array({std::move(whole)});
    for (const json& sheet : sheets) {
      for (const json& cell : sheet.at("cells")) {
        if (cell.at("cell_type") != "code") continue;
        code.push_back({{"cell_type", "code"},
                        {"source", cell.value("source", cell.value("input", json("")))}});
      }
    }
  } catch (const json::parse_error& error) {
    const std::string_view read = std::string_view(text).substr(0, error.byte);
    throw BadInput(absl::StrCat(
        notebook.string(), ": this notebook is damaged. Its JSON breaks off or goes wrong in line ",
        std::ranges::count(read, '\n') + 1));
  } catch (const json::exception&) {
    throw BadInput(notebook.string() + ": this JSON is not a notebook");
  }
  // A line of code to a line of text, as the scan's quick searches expect.
  return json({{"cells", code}}).dump(1);
}

Upload WithContent(const fs::path& file, std::string content) {
  Upload upload{.file = file, .size = content.size(), .sha256 = Sha256().Add(content).Finish()};
  upload.content = std::make_shared<const std::string>(std::move(content));
  return upload;
}

}  // namespace

Upload Upload::Of(const fs::path& file) {
  if (IsNotebookPath(file.native())) return WithContent(file, CodeCellsOf(file));
  std::ifstream stream(file, std::ios::binary);
  if (!stream) throw BadInput(file.string() + ": cannot read this file");
  const size_t size = fs::file_size(file);
  if (size > kMaxFileBytes) {
    throw BadInput(absl::StrCat(file.string(), ": this file is over the limit of ",
                                kMaxFileBytes >> 20U, " MiB"));
  }
  Sha256 hash;
  std::string buffer(size_t{1} << 16U, '\0');
  while (stream.read(buffer.data(), std::ssize(buffer)).gcount() > 0)
    hash.Add(std::string_view(buffer).substr(0, stream.gcount()));
  return {.file = file, .size = size, .sha256 = hash.Finish()};
}

Upload Upload::InPlaceOf(const fs::path& file) {
  return WithContent(file,
                     "raise ImportError('this file could not be read, so it was left out')\n");
}

std::unique_ptr<std::istream> Upload::Open() const {
  if (content) return std::make_unique<std::istringstream>(*content);
  return std::make_unique<std::ifstream>(file, std::ios::binary);
}

std::string Upload::Read() const { return content ? *content : ReadBytes(file); }

std::string Upload::Code() const {
  if (!IsNotebookPath(file.native())) return Read();
  const json notebook = json::parse(Read(), nullptr, /*allow_exceptions=*/false);
  std::string code;
  if (!notebook.contains("cells")) return code;
  for (const json& cell : notebook["cells"]) {
    // Iterating over a lone string gives that string.
    for (const json& line : cell["source"]) code += line.is_string() ? line.get<std::string>() : "";
    code += '\n';
  }
  return code;
}

}  // namespace census::client
