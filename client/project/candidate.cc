#include "client/project/candidate.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "client/errors.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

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

// An archive's places are its author's own.
void MakeLocal(const Candidate& side, const v1::Member& member, v1::Divergence& divergence) {
  const bool is_source = member.form() == v1::FORM_CLASS || member.form() == v1::FORM_FUNCTION;
  if (side.bundle.roots.empty() || !is_source || divergence.location().path().empty()) return;
  divergence.mutable_location()->set_path(
      LocalPath(side.bundle.roots.front() / divergence.location().path()));
}

}  // namespace

Candidate ParseCandidate(const std::string& word, const Options& options) {
  Candidate remote;
  if (std::string_view name = word; absl::ConsumePrefix(&name, "reference:")) {
    remote.message.set_reference(name);
    return remote;
  }
  if (IsMemberId(word) && !fs::exists(word)) {
    if (options.server.empty())
      throw BadInput("a member's id needs --server: the server that holds it");
    remote.message.set_member_id(word);
    return remote;
  }
  const auto [file, symbol] = SplitOffSymbol(word);
  Bundle bundle = Collect(
      {.paths = {file}, .names = {symbol}, .config = options.selection.config, .tolerant = true});
  const v1::Repository& repository = bundle.repositories.front();
  // One that names this file wins.
  v1::Declaration declaration;
  for (const v1::Declaration& declared : repository.declarations()) {
    if (declared.symbol() == symbol && declaration.path().empty()) declaration = declared;
  }
  declaration.set_symbol(symbol);
  declaration.set_path(
      std::ranges::find(repository.files(), false, &v1::File::import_only)->path());
  return CandidateIn(std::move(bundle), declaration);
}

Candidate CandidateIn(Bundle bundle, const v1::Declaration& declaration) {
  Candidate candidate{.bundle = std::move(bundle)};
  v1::Repository& repository = *candidate.message.mutable_repository() =
      candidate.bundle.repositories.front();
  for (v1::File& file : *repository.mutable_files())
    file.set_import_only(file.path() != declaration.path());
  repository.clear_declarations();
  *repository.add_declarations() = declaration;
  return candidate;
}

v1::Diff RunDiff(Session& session, const Options& options, const Candidate& a, const Candidate& b) {
  session.connection().Upload(a.bundle);
  session.connection().Upload(b.bundle);
  v1::DiffRequest request;
  *request.mutable_a() = a.message;
  *request.mutable_b() = b.message;
  if (options.timeout) *request.mutable_timeout() = *options.timeout;
  v1::Diff diff = session.connection().Call<v1::DiffResponse>(request).diff();
  if (diff.has_difference()) {
    MakeLocal(a, diff.a(), *diff.mutable_difference()->mutable_a());
    MakeLocal(b, diff.b(), *diff.mutable_difference()->mutable_b());
  }
  return diff;
}

std::string LocalPath(const fs::path& file) {
  const fs::path relative = file.lexically_proximate(fs::current_path());
  return (*relative.begin() == ".." ? file : relative).string();
}

}  // namespace census::client
