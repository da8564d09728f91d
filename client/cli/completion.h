#pragma once

#include <ostream>
#include <string>
#include <vector>

namespace census::client {

// Answers the scripts in deploy/packaging/completions. `words` follow the program's name, and the
// last is the unfinished one. Writes a line for each way to finish it: the word, a tab and a
// description. With no line, the shell offers files.
void Complete(std::vector<std::string> words, std::ostream& out);

}  // namespace census::client
