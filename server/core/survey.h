// A survey is what one submission saw of one ref. An earlier source that it lacks is gone.

#pragma once

#include <compare>
#include <map>
#include <span>
#include <string>

#include "census/v1/submission.pb.h"
#include "server/core/messages.h"

namespace census {

// The sources that can supersede and retire each other.
struct Lineage {
  static Lineage Of(const v1::Source& source) {
    return {
        .submitter = source.submitter(), .repository = source.repository(), .ref = source.ref()};
  }
  auto operator<=>(const Lineage&) const = default;

  std::string submitter;
  std::string repository;
  std::string ref;
};

using RepositoryList = google::protobuf::RepeatedPtrField<v1::Repository>;

// Of a submission with these repositories, scan and jobs.
std::map<Lineage, wire::Survey> SurveysOf(const std::string& submitter,
                                          const RepositoryList& repositories,
                                          const wire::ScanSummary& summary,
                                          std::span<const wire::Job* const> jobs);

bool IsGone(const v1::Source& source, const wire::Survey& survey);

}  // namespace census
