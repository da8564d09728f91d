#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "census/v1/service.pb.h"
#include "server/core/messages.h"
#include "server/store/sql/database.h"

namespace census {

// A submission that supersedes `source` with the files of its job. `changes` override what the job
// declared.
v1::SubmitRequest RerunOf(const wire::Job& job, const v1::Source& source,
                          const v1::Arguments& changes);

// A submission that supersedes the sources of `jobs`, which came from `original`. So that the fit
// sees what it saw before, it has all the paths of their repositories, but only the `needed` files
// have their content.
v1::SubmitRequest RerunOf(const v1::SubmitRequest& original, const std::set<std::string>& needed,
                          std::span<const wire::Job> jobs);

// The jobs of a census's current sources, by the number of their submission: under one battery, or
// if that is empty, under all. Leaves out a source that has a later submission under any battery.
// Aborts with FAILED_PRECONDITION if an unfinished submission may bring one, since a rerun would
// supersede it with older code.
std::map<int64_t, std::vector<wire::Job>> SourcesToRerun(Transaction& sql,
                                                         const std::string& census,
                                                         const std::string& battery);

}  // namespace census
