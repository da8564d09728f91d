// Whole files. All of it throws Error, with the file's name.

#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace census::client {

std::string ReadBytes(const std::filesystem::path& file);

// As UTF-8 with \n for line ends and no byte order mark, from what editors and spreadsheets save:
// UTF-8, UTF-16, or else Windows-1252.
std::string ReadText(const std::filesystem::path& file);

// A file's next content. Readers, and a crash at any moment, see either the old or the new.
class Draft {
 public:
  // The umask applies to `permissions`.
  Draft(std::filesystem::path file, std::filesystem::perms permissions);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  // Discards it, unless it was published.
  ~Draft();

  void Append(std::string_view content);
  void Publish();

 private:
  void Require(bool succeeded) const;

  std::filesystem::path file_;
  // Through a link, its target is replaced.
  std::filesystem::path target_;
  std::filesystem::path draft_;
  int fd_;
};

// Takes text as ReadText gives it. A file keeps its kind of line ends, and stays untouched if it
// has this text already.
void ReplaceText(const std::filesystem::path& file, const std::string& text);
void ReplaceFile(const std::filesystem::path& file, std::string_view content);

}  // namespace census::client
