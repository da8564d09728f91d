#include "server/core/survey.h"

#include <algorithm>

#include "proto/support/source_path.h"

namespace census {
namespace {

// What enters under the new ref takes the place of its like under the former one.
wire::Survey AsFormer(wire::Survey survey, const Lineage& now,
                      std::span<const wire::Job* const> jobs) {
  for (const wire::Job* job : jobs) {
    const v1::Source& source = job->source();
    if (Lineage::Of(source) != now) continue;
    wire::Survey::File& file = (*survey.mutable_files())[source.path()];
    file.set_is_searched(true);
    auto& symbols = *file.mutable_symbols();
    symbols.erase(std::ranges::remove(symbols, source.symbol()).begin(), symbols.end());
  }
  return survey;
}

}  // namespace

std::map<Lineage, wire::Survey> SurveysOf(const std::string& submitter,
                                          const RepositoryList& repositories,
                                          const wire::ScanSummary& summary,
                                          std::span<const wire::Job* const> jobs) {
  std::map<int, wire::Survey> by_index;
  for (const wire::Outline& outline : summary.outlines()) {
    wire::Survey::File& file =
        (*by_index[outline.repository_index()].mutable_files())[outline.path()];
    file.set_is_searched(true);
    *file.mutable_symbols() = outline.symbols();
  }
  std::map<Lineage, wire::Survey> surveys;
  for (int index = 0; const v1::Repository& repository : repositories) {
    wire::Survey& survey = by_index[index++];
    if (repository.coverage() == v1::COVERAGE_UNSPECIFIED) continue;
    survey.set_coverage(repository.coverage());
    survey.set_folder(repository.folder());
    *survey.mutable_unseen_paths() = repository.unseen_paths();
    for (const v1::File& file : repository.files())
      survey.mutable_files()->try_emplace(file.path());
    const Lineage own = {
        .submitter = submitter, .repository = repository.name(), .ref = repository.ref()};
    for (const std::string& ref : repository.former_refs()) {
      surveys.try_emplace({.submitter = submitter, .repository = repository.name(), .ref = ref},
                          AsFormer(survey, own, jobs));
    }
    surveys[own] = std::move(survey);
  }
  return surveys;
}

bool IsGone(const v1::Source& source, const wire::Survey& survey) {
  if (source.folder() != survey.folder()) return survey.coverage() == v1::COVERAGE_REF;
  const auto file = survey.files().find(source.path());
  if (file != survey.files().end()) {
    return file->second.is_searched() &&
           std::ranges::count(file->second.symbols(), source.symbol()) == 0;
  }
  const auto holds_it = [&](const std::string& path) {
    return (source.path() + "/").starts_with(path + "/");
  };
  if (std::ranges::any_of(survey.unseen_paths(), holds_it)) return false;
  // An archive is listed only when it is asked for.
  return survey.coverage() >=
         (IsSourcePath(source.path()) ? v1::COVERAGE_FOLDER : v1::COVERAGE_REF);
}

}  // namespace census
