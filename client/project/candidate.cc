#include "client/project/candidate.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "client/errors.h"
#include "client/report/progress.h"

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
void MakeLocal(const Candidate& side, const v1::Member& member, v1::Location& location) {
  if (side.bundle.roots.empty() || !IsSourceForm(member.form()) || location.path().empty()) return;
  location.set_path(LocalPath(side.bundle.roots.front() / location.path()));
}

void MakeLocal(const Candidate& a, const Candidate& b, v1::Diff& diff) {
  const auto both = [&](v1::Difference& difference) {
    if (difference.a().has_location())
      MakeLocal(a, diff.a(), *difference.mutable_a()->mutable_location());
    if (difference.b().has_location())
      MakeLocal(b, diff.b(), *difference.mutable_b()->mutable_location());
  };
  if (diff.has_difference()) both(*diff.mutable_difference());
  for (v1::Discrepancy& discrepancy : *diff.mutable_discrepancies()) {
    if (discrepancy.has_difference()) both(*discrepancy.mutable_difference());
    for (v1::Location& location : *discrepancy.mutable_locations())
      MakeLocal(discrepancy.in_a() ? a : b, discrepancy.in_a() ? diff.a() : diff.b(), location);
  }
  for (v1::Location& line : *diff.mutable_changed_lines()) MakeLocal(b, diff.b(), line);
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
  repository.clear_coverage();
  *repository.add_declarations() = declaration;
  return candidate;
}

v1::Diff RunDiff(Session& session, const Options& options, const Candidate& a, const Candidate& b,
                 const Terms& terms) {
  session.connection().Upload(a.bundle);
  session.connection().Upload(b.bundle);
  const Progress progress("comparing");
  v1::DiffRequest request;
  *request.mutable_a() = a.message;
  *request.mutable_b() = b.message;
  request.set_versions(terms.versions);
  request.set_tolerance(terms.tolerance);
  if (options.timeout) *request.mutable_timeout() = *options.timeout;
  v1::Diff diff = session.connection().Call<v1::DiffResponse>(request).diff();
  MakeLocal(a, b, diff);
  return diff;
}

v1::MakeRecordResponse MakeRecord(Session& session, const Options& options,
                                  const Candidate& candidate) {
  session.connection().Upload(candidate.bundle);
  v1::MakeRecordRequest request;
  *request.mutable_repository() = candidate.message.repository();
  if (options.timeout) *request.mutable_timeout() = *options.timeout;
  auto response = session.connection().Call<v1::MakeRecordResponse>(request);
  for (v1::Discrepancy& unchecked : *response.mutable_unchecked()) {
    for (v1::Location& line : *unchecked.mutable_locations())
      MakeLocal(candidate, response.member(), line);
  }
  return response;
}

bool IsSourceForm(v1::Form form) { return form == v1::FORM_CLASS || form == v1::FORM_FUNCTION; }

std::string LocalPath(const fs::path& file) {
  const fs::path relative = file.lexically_proximate(fs::current_path());
  return (*relative.begin() == ".." ? file : relative).string();
}

}  // namespace census::client
