#include "client/session.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "client/errors.h"
#include "client/progress.h"

namespace census::client {
namespace {

constexpr absl::Duration kRestartPatience = absl::Seconds(60);

}  // namespace

Session::Session(const Options& options)
    : options_(options),
      connection_(options.server.empty() ? private_server_.emplace().address() : options.server,
                  options.server.empty() ? absl::ZeroDuration() : kRestartPatience) {}

v1::Submission Session::Examine(const Bundle& bundle,
                                const std::function<void(const v1::Member&)>& on_result) {
  v1::SubmitRequest request;
  request.mutable_repositories()->Add(bundle.repositories.begin(), bundle.repositories.end());
  request.mutable_names()->Add(options_.selection.names.begin(), options_.selection.names.end());
  request.set_all(options_.selection.all);
  if (options_.timeout) *request.mutable_timeout() = *options_.timeout;
  connection_.Upload(bundle);
  const std::string id = connection_.Submit(std::move(request)).id();

  Progress progress;
  v1::Submission submission = connection_.Watch(id, [&](const v1::WatchSubmissionResponse& event) {
    if (event.submission().state() == v1::SUBMISSION_STATE_RUNNING) {
      progress.Start(event.submission().job_count());
    } else if (event.has_member()) {
      progress.Hide();
      on_result(event.member());
      progress.Tick();
    }
  });
  if (submission.state() == v1::SUBMISSION_STATE_DONE) return submission;
  const bool cancelled = submission.state() == v1::SUBMISSION_STATE_CANCELLED;
  throw Error(Exit::kServerFailed,
              absl::StrCat("submission ", id,
                           cancelled ? " was cancelled" : " failed: ", submission.error()));
}

void RequireAllFound(const v1::Submission& submission) {
  std::vector<std::string> problems;
  for (const v1::UnknownName& unknown : submission.unknown_names()) {
    std::string& problem = problems.emplace_back(
        absl::StrCat("no class or function is named '", unknown.name(), "'",
                     unknown.path().empty() ? "" : " in ", unknown.path(), "."));
    if (!unknown.suggestions().empty()) {
      absl::StrAppend(&problem, " Did you mean ", absl::StrJoin(unknown.suggestions(), ", "), "?");
    }
  }
  if (!problems.empty()) throw BadInput(absl::StrJoin(problems, " Also, "));
  if (submission.job_count() == 0) throw BadInput("there is no nn.Module or tensor function there");
}

}  // namespace census::client
