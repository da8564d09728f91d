#include "client/project/text_file.h"

#include <fcntl.h>
#include <unicode/ucsdet.h>
#include <unicode/unistr.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <sstream>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include "client/errors.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCodePage = "windows-1252";
// Reading takes several times as much memory.
constexpr size_t kMaxTextBytes = size_t{256} << 20U;

// Only ICU's word on Unicode counts. It ranks code pages by their languages, and so takes a short
// "Café" for Polish, and English in UTF-8 for Latin-1.
const char* EncodingOf(std::string_view bytes) {
  // What ICU gives to valid UTF-8 with one character beyond ASCII.
  constexpr int kSure = 80;
  UErrorCode error = U_ZERO_ERROR;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&error));
  ucsdet_setText(detector.getAlias(), bytes.data(), static_cast<int>(bytes.size()), &error);
  int count = 0;
  const UCharsetMatch** matches = ucsdet_detectAll(detector.getAlias(), &count, &error);
  for (int i = 0; i < count && ucsdet_getConfidence(matches[i], &error) >= kSure; ++i) {
    const char* name = ucsdet_getName(matches[i], &error);
    if (absl::StartsWith(name, "UTF-")) return name;
  }
  return kCodePage;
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
  if (std::error_code error; fs::file_size(file, error) > kMaxTextBytes && !error) {
    throw BadInput(absl::StrCat(file.string(), ": this file is over the limit of ",
                                kMaxTextBytes >> 20U, " MiB for text"));
  }
  const std::string bytes = ReadBytes(file);
  const char* encoding = EncodingOf(bytes);
  std::string text;
  icu::UnicodeString(bytes.data(), static_cast<int>(bytes.size()), encoding).toUTF8String(text);
  if (absl::StrContains(text, '\0'))
    throw BadInput(file.string() + ": this is not text. Save it as UTF-8");
  if (encoding == kCodePage && text != bytes)
    Warn(file.string() + " is not UTF-8, so it is read as Windows-1252");
  return absl::StrReplaceAll(absl::StripPrefix(text, "\uFEFF"), {{"\r\n", "\n"}, {"\r", "\n"}});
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

void ReplaceText(const fs::path& file, const std::string& text) {
  const std::string before = fs::exists(file) ? ReadBytes(file) : "";
  const std::string after =
      absl::StrContains(before, "\r\n") ? absl::StrReplaceAll(text, {{"\n", "\r\n"}}) : text;
  if (absl::StripPrefix(before, "\uFEFF") != after) ReplaceFile(file, after);
}

void ReplaceFile(const fs::path& file, std::string_view content) {
  Draft draft(file, static_cast<fs::perms>(0666));
  draft.Append(content);
  draft.Publish();
}

}  // namespace census::client
