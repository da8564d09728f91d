#include <algorithm>
#include <iostream>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "client/commands.h"
#include "client/diff_report.h"
#include "client/errors.h"
#include "client/session.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

struct Side {
  v1::DiffSide message;
  // Empty for a stored member.
  Bundle bundle;
};

bool IsMemberId(std::string_view word) {
  return word.size() == 16 && std::ranges::all_of(word, absl::ascii_isxdigit);
}

// FILE:SYMBOL, where the file's own name may hold a colon. An archive needs no symbol.
std::pair<fs::path, std::string> SplitOffSymbol(const std::string& word) {
  const size_t colon = word.rfind(':');
  const bool has_symbol = colon != std::string::npos && !fs::exists(word);
  const fs::path file = has_symbol ? word.substr(0, colon) : word;
  const std::string symbol = has_symbol ? word.substr(colon + 1) : "";
  if (!fs::is_regular_file(file))
    throw BadInput(file.string() + ": there is no such file. Give FILE:SYMBOL");
  if (!symbol.empty()) return {file, symbol};
  if (file.extension() == ".py" || file.extension() == ".ipynb") {
    throw BadInput(absl::StrCat("say which class or function: ", file.string(), ":SYMBOL"));
  }
  return {file, file.stem().string()};
}

Side Resolve(const std::string& word, const Options& options) {
  Side side;
  if (IsMemberId(word) && !fs::exists(word)) {
    if (options.server.empty())
      throw BadInput("a member's id needs --server: the server that holds it");
    side.message.set_member_id(word);
    return side;
  }
  const auto [file, symbol] = SplitOffSymbol(word);
  side.bundle = Collect({.paths = {file}, .names = {symbol}, .config = options.selection.config});
  v1::Repository& repository = *side.message.mutable_repository() =
      side.bundle.repositories.front();
  // What census.toml says about it still counts, above all where it names this file.
  v1::Declaration declaration;
  for (const v1::Declaration& declared : repository.declarations()) {
    if (declared.symbol() == symbol && declaration.path().empty()) declaration = declared;
  }
  declaration.set_symbol(symbol);
  declaration.set_path(
      std::ranges::find(repository.files(), false, &v1::File::import_only)->path());
  repository.clear_declarations();
  *repository.add_declarations() = declaration;
  return side;
}

// So that FILE:LINE opens from the current folder. An archive's places are its author's own.
void MakeLocal(const Side& side, const v1::Member& member, v1::Divergence& divergence) {
  const bool is_source = member.form() == v1::FORM_CLASS || member.form() == v1::FORM_FUNCTION;
  if (side.bundle.roots.empty() || !is_source || divergence.location().path().empty()) return;
  const fs::path file = side.bundle.roots.front() / divergence.location().path();
  const fs::path relative = file.lexically_proximate(fs::current_path());
  divergence.mutable_location()->set_path((*relative.begin() == ".." ? file : relative).string());
}

}  // namespace

bool Diff(const Options& options, const std::string& a, const std::string& b) {
  const Side side_a = Resolve(a, options);
  const Side side_b = Resolve(b, options);
  Session session(options);
  session.connection().Upload(side_a.bundle);
  session.connection().Upload(side_b.bundle);

  v1::DiffRequest request;
  *request.mutable_a() = side_a.message;
  *request.mutable_b() = side_b.message;
  if (options.timeout) *request.mutable_timeout() = *options.timeout;
  v1::Diff diff = session.connection().Diff(request);
  if (diff.has_difference()) {
    MakeLocal(side_a, diff.a(), *diff.mutable_difference()->mutable_a());
    MakeLocal(side_b, diff.b(), *diff.mutable_difference()->mutable_b());
  }
  std::cout << DiffReport(diff, options.format);
  return diff.verdict() == v1::VERDICT_SAME;
}

}  // namespace census::client
