// What the client can tell of Python source without parsing it: its imports, and the words of each
// top-level statement. Words in strings count too, so it errs on the side of too many.

#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace census::client {

using Words = std::set<std::string, std::less<>>;

struct Outline {
  // "from MODULE import NAME as ALIAS", or with no name, "import MODULE as ALIAS".
  struct Import {
    std::string module;
    std::string name;
    // The name that it binds.
    std::string alias;
  };

  // A top-level statement. An import gives one for each name.
  struct Block {
    // Those that it may bind or change.
    Words names;
    Words words;
    // Without blank lines and lines of comment.
    std::string text;
    int first_line = 0;
    int last_line = 0;
    // Of a class or a function. It then has one name.
    bool is_definition = false;
  };

  // Those inside functions too.
  std::vector<Import> imports;
  std::vector<Block> blocks;
  // All but those of imports and of `__all__`.
  Words words;
};

Outline OutlineOf(std::string_view source);

Words WordsOf(std::string_view text);

}  // namespace census::client
