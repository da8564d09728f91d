#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace census::client {

enum class Format : uint8_t { kText, kMarkdown, kJson, kCsv };

// Headings, paragraphs and nested lists, as plain text or as Markdown. Whatever comes from users
// must go through Plain, Code or Listing.
class Document {
 public:
  explicit Document(Format format) : markdown_(format == Format::kMarkdown) {}

  std::string Plain(std::string_view text) const;
  std::string Code(std::string_view text) const;

  void Heading(int level, std::string_view text);
  void Paragraph(std::string_view text);
  // The outermost items have depth 0.
  void Item(int depth, std::string_view text);
  // Says more about the last item of that depth.
  void Detail(int depth, std::string_view text);
  void Listing(int depth, std::string_view lines);

  const std::string& text() const { return text_; }

 private:
  void StartBlock();

  bool markdown_;
  bool in_list_ = false;
  std::string text_;
};

}  // namespace census::client
