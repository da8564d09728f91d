#include "client/project/text_file.h"

#include <fcntl.h>
#include <iconv.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <sstream>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include "client/errors.h"
#include "utf8_validity.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLastResort = "WINDOWS-1252";

// Null for UTF-8.
const char* EncodingOf(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE") || (bytes.size() > 1 && bytes[1] == '\0')) return "UTF-16LE";
  if (bytes.starts_with("\xFE\xFF") || bytes.starts_with('\0')) return "UTF-16BE";
  return utf8_range::IsStructurallyValid(bytes) ? nullptr : kLastResort;
}

std::optional<std::string> ToUtf8(std::string bytes, const char* encoding) {
  std::string text(3 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  size_t left = bytes.size();
  size_t room = text.size();
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::nullopt;
  iconv(converter, &from, &left, &to, &room);
  iconv_close(converter);
  text.resize(text.size() - room);
  return left == 0 ? std::optional(text) : std::nullopt;
}

}  // namespace

std::string ReadBytes(const fs::path& file) {
  const std::ifstream stream(file, std::ios::binary);
  if (!stream || fs::is_directory(file)) throw BadInput(file.string() + ": cannot read this file");
  std::ostringstream content;
  content << stream.rdbuf();
  return std::move(content).str();
}

std::string ReadText(const fs::path& file) {
  std::string bytes = ReadBytes(file);
  const char* encoding = EncodingOf(bytes);
  if (encoding == kLastResort) Warn(file.string() + " is not UTF-8, so it is read as Windows-1252");
  const std::optional<std::string> text =
      encoding == nullptr ? std::move(bytes) : ToUtf8(std::move(bytes), encoding);
  if (!text || absl::StrContains(*text, '\0'))
    throw BadInput(file.string() + ": this is not text. Save it as UTF-8");
  return absl::StrReplaceAll(absl::StripPrefix(*text, "\xEF\xBB\xBF"),
                             {{"\r\n", "\n"}, {"\r", "\n"}});
}

Draft::Draft(fs::path file, fs::perms permissions)
    : file_(std::move(file)),
      target_(fs::weakly_canonical(file_)),
      draft_(absl::StrCat(target_.string(), ".", getpid(), ".new")),
      fd_(open(draft_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
               static_cast<mode_t>(permissions))) {
  Require(fd_ >= 0);
}

Draft::~Draft() {
  close(fd_);
  unlink(draft_.c_str());
}

void Draft::Require(bool succeeded) const {
  if (succeeded) return;
  const std::string cause = std::strerror(errno);
  throw BadInput(absl::StrCat("cannot write ", file_.string(), ": ", cause));
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the file.
void Draft::Append(std::string_view content) {
  while (!content.empty()) {
    const ssize_t written = write(fd_, content.data(), content.size());
    Require(written >= 0);
    content.remove_prefix(written);
  }
}

void Draft::Publish() { Require(fsync(fd_) == 0 && rename(draft_.c_str(), target_.c_str()) == 0); }

void ReplaceFile(const fs::path& file, std::string_view content) {
  Draft draft(file, static_cast<fs::perms>(0666));
  draft.Append(content);
  draft.Publish();
}

}  // namespace census::client
