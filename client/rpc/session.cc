#include "client/rpc/session.h"

#include <cstdlib>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "client/errors.h"
#include "client/interrupt_note.h"
#include "client/project/naming.h"
#include "client/report/progress.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

// A virtual environment may be active on top of a conda environment.
std::filesystem::path ActiveEnvironment() {
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return std::filesystem::absolute(value);
  }
  return {};
}

std::vector<std::string> PrivateFlags(const Options& options) {
  if (!options.store.empty()) return {"--visit", "--store", options.store};
  if (options.data && options.data->empty()) return {"--visit"};
  if (options.data) return {"--visit", "--data", *options.data};
  std::vector<std::string> flags;
  const auto add = [&](const char* flag, const std::string& value) {
    if (!value.empty()) flags.insert(flags.end(), {flag, value});
  };
  if (options.device != v1::DEVICE_UNSPECIFIED)
    add("--device", options.device == v1::DEVICE_CPU ? "cpu" : "cuda");
  add("--python-path", absl::StrJoin(options.python_path, ":"));
  add("--environment", ActiveEnvironment());
  add("--project", options.project);
  return flags;
}

}  // namespace

Session::Session(const Options& options, Retries retries)
    : options_(options),
      connection_({.address = options.server.empty()
                                  ? private_server_.emplace(PrivateFlags(options)).address()
                                  : options.server,
                   .token = options.server.empty() ? "" : options.token,
                   .tls = options.server.empty() ? TlsOptions() : options.tls,
                   .deadline = options.deadline,
                   // Nobody restarts a private server.
                   .retries = retries == Retries::kYes && !options.server.empty()}) {
  if (!private_server_ && !options.python_path.empty()) {
    throw BadInput(absl::StrCat(
        "--python-path is for a private server, and this would use ", options.server,
        ". Give it to that server's `census serve`, or leave out --server and CENSUS_SERVER"));
  }
}

v1::Submission Session::Submit(const Bundle& bundle) {
  if (private_server_) return SubmitAsNamed(bundle);
  // Another command may take a name between our look and our submission.
  for (int tries_left = 3;;) {
    Bundle named = bundle;
    NameRepositories(connection_, named);
    try {
      return SubmitAsNamed(named);
    } catch (const AlreadyExists&) {
      if (--tries_left == 0) throw;
    }
  }
}

v1::Submission Session::SubmitAsNamed(const Bundle& bundle) {
  v1::SubmitRequest request;
  request.set_request_id(NewRequestId());
  request.mutable_repositories()->Add(bundle.repositories.begin(), bundle.repositories.end());
  request.mutable_names()->Add(options_.selection.names.begin(), options_.selection.names.end());
  request.mutable_aliases()->Add(options_.selection.aliases.begin(),
                                 options_.selection.aliases.end());
  request.set_all(options_.selection.all);
  request.set_device(options_.device);
  if (options_.timeout) *request.mutable_timeout() = *options_.timeout;
  connection_.Upload(bundle);
  try {
    return connection_.Call<v1::SubmitResponse>(request).submission();
  } catch (const Error& error) {
    // A file that the server had may have been collected since.
    if (error.exit() != Exit::kBadInput || !connection_.Upload(bundle)) throw;
    return connection_.Call<v1::SubmitResponse>(request).submission();
  }
}

v1::Census Session::GetCensus(const std::string& name, const std::string& battery) {
  v1::GetCensusRequest request;
  request.set_name(name);
  request.set_battery(battery);
  return std::move(*connection_.Call<v1::GetCensusResponse>(request).mutable_census());
}

v1::Submission Session::Await(const std::string& submission_id, const ResultSink& on_result) {
  v1::WatchSubmissionRequest request;
  request.set_id(submission_id);
  v1::Submission submission;
  Progress progress("looking for implementations");
  const InterruptNote note(private_server_
                               ? ""
                               : absl::StrCat("the work goes on. Follow it with `census wait ",
                                              submission_id, "`, or end it with `census cancel ",
                                              submission_id, "`"));
  try {
    connection_.Watch(request, [&](const v1::WatchSubmissionResponse& event) {
      if (event.has_submission()) submission = event.submission();
      if (event.submission().state() == v1::SUBMISSION_STATE_RUNNING) {
        progress.Count(submission.job_count());
      } else if (event.has_member()) {
        on_result(event.member());
        progress.Tick();
      }
    });
  } catch (const DeadlinePassed& error) {
    if (private_server_) throw;
    throw DeadlinePassed(
        absl::StrCat(error.what(), ". The work goes on: census wait ", submission_id));
  }
  WarnOf(submission.omissions());
  if (submission.retired_count() > 0) {
    Warn(absl::StrCat("retired ", Count(submission.retired_count(), "earlier source"),
                      ", which the repository no longer has"));
  }
  if (submission.state() == v1::SUBMISSION_STATE_DONE) return submission;
  const bool cancelled = submission.state() == v1::SUBMISSION_STATE_CANCELLED;
  throw Error(Exit::kServerFailed,
              absl::StrCat("submission ", submission_id,
                           cancelled ? " was cancelled" : " failed: ", submission.error()));
}

void WarnOf(const google::protobuf::RepeatedPtrField<v1::Omission>& omissions) {
  for (const v1::Omission& omission : omissions) {
    Warn(absl::StrCat(omission.repository(), "/", omission.path(), ": ", omission.reason(),
                      ". It is left out"));
  }
}

void RejectAny(const google::protobuf::RepeatedPtrField<v1::UnknownName>& unknown_names) {
  std::vector<std::string> problems;
  for (const v1::UnknownName& unknown : unknown_names) {
    std::string& problem = problems.emplace_back(
        absl::StrCat("no class or function is named '", unknown.name(), "'",
                     unknown.path().empty() ? "" : " in ", unknown.path(), "."));
    if (!unknown.suggestions().empty()) {
      absl::StrAppend(&problem, " Did you mean ", absl::StrJoin(unknown.suggestions(), ", "), "?");
    }
  }
  if (!problems.empty()) throw BadInput(absl::StrJoin(problems, " Also, "));
}

void RequireAllFound(const v1::Submission& submission) {
  RejectAny(submission.unknown_names());
  if (submission.job_count() == 0 && submission.retired_count() == 0)
    throw BadInput("there is no nn.Module or tensor function there");
}

}  // namespace census::client
