#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace census::client {

// Reads rows of cells that commas, semicolons or tabs separate. Quoted cells may hold separators
// and line ends. Throws Error.
class TableReader {
 public:
  // The first line with `header_word` shows the separator. `text` must outlive this.
  TableReader(std::string_view text, std::string file, std::string_view header_word);

  // Skips blank rows. Empty at the end.
  std::vector<std::string> Next();

  // Of the last row.
  const std::string& place() const { return place_; }

 private:
  bool Consume(char c);
  std::string Cell();
  // Whether a quote that starts the next cell is the writer's, and no part of the text.
  bool IsQuoting(std::string_view between, bool ends_cell) const;

  std::string_view rest_;
  std::string file_;
  char separator_ = ',';
  bool header_is_quoted_ = false;
  int line_ = 1;
  std::string place_;
};

}  // namespace census::client
