#include "server/store/rerun.h"

#include <algorithm>
#include <set>

#include <absl/strings/str_cat.h>

#include "server/store/earlier.h"
#include "server/store/files.h"

namespace census {
namespace {

using ArgumentList = google::protobuf::RepeatedPtrField<v1::Argument>;

void Override(const ArgumentList& changes, ArgumentList& arguments) {
  for (const v1::Argument& change : changes) {
    const auto known = std::ranges::find(arguments, change.name(), &v1::Argument::name);
    (known == arguments.end() ? *arguments.Add() : *known) = change;
  }
}

// Names only this job's implementation.
v1::Declaration DeclarationOf(const wire::Job& job) {
  v1::Declaration declaration = job.implementation().declaration();
  declaration.clear_paper();
  declaration.set_path(job.source().path());
  declaration.set_symbol(job.source().symbol());
  declaration.set_census(job.implementation().census());
  return declaration;
}

void RequireSettled(Transaction& sql, const std::string& census,
                    const std::set<std::string>& submitters) {
  for (Rows rows = sql.Query("SELECT submission FROM submissions WHERE ended = 0"); rows.Next();) {
    const auto other = rows.Parse<v1::Submission>(0);
    const bool may_enter = other.state() == v1::SUBMISSION_STATE_QUEUED ||
                           std::ranges::count(other.censuses(), census) > 0;
    if (may_enter && submitters.contains(other.submitter())) {
      Abort(absl::FailedPreconditionError(
          absl::StrCat("the census may still change. Try again after: census wait ", other.id())));
    }
  }
}

}  // namespace

v1::SubmitRequest RerunOf(const wire::Job& job, const v1::Source& source,
                          const v1::Arguments& changes) {
  v1::SubmitRequest request;
  *request.mutable_timeout() = job.timeout();
  v1::Repository& repository = *request.add_repositories();
  repository.set_name(source.repository());
  repository.set_ref(source.ref());
  repository.set_commit(source.commit());
  repository.set_folder(source.folder());
  repository.set_licence(source.licence());
  if (source.has_paper()) *repository.mutable_paper() = source.paper();
  *repository.mutable_files() = job.implementation().files();
  for (v1::File& file : *repository.mutable_files())
    file.set_import_only(file.path() != source.path());

  v1::Declaration& declaration = *repository.add_declarations() = DeclarationOf(job);
  Override(changes.init(), *declaration.mutable_arguments()->mutable_init());
  Override(changes.call(), *declaration.mutable_arguments()->mutable_call());
  return request;
}

v1::SubmitRequest RerunOf(const v1::SubmitRequest& original, const std::set<std::string>& needed,
                          std::span<const wire::Job> jobs) {
  v1::SubmitRequest request;
  if (original.has_timeout()) *request.mutable_timeout() = original.timeout();
  // This server may have no GPU.
  if (original.device() == v1::DEVICE_CPU) request.set_device(v1::DEVICE_CPU);
  std::map<int, v1::Repository*> copies;
  for (const wire::Job& job : jobs) {
    const int index = job.implementation().repository_index();
    v1::Repository*& repository = copies[index];
    if (repository == nullptr) {
      repository = &(*request.add_repositories() = original.repositories(index));
      repository->clear_declarations();
      repository->clear_paper();
      // It is old code, and says nothing about the repository as it is now.
      repository->clear_identity();
      repository->clear_coverage();
      for (v1::File& file : *repository->mutable_files()) {
        if (needed.contains(file.sha256())) continue;
        file.set_sha256(kEmptyFile);
        file.set_import_only(true);
      }
    }
    v1::Declaration& declaration = *repository->add_declarations() = DeclarationOf(job);
    if (job.source().has_paper()) *declaration.mutable_paper() = job.source().paper();
  }
  return request;
}

std::map<int64_t, std::vector<wire::Job>> SourcesToRerun(Transaction& sql,
                                                         const std::string& census,
                                                         const std::string& battery) {
  std::map<int64_t, std::vector<wire::Job>> jobs;
  std::set<std::string> submitters;
  for (Rows rows =
           sql.Query("SELECT submission, job, source FROM members JOIN sources ON member = id "
                     "WHERE census = ? AND ? IN ('', battery) AND members.present = 1 AND "
                     "sources.present = 1",
                     census, battery);
       rows.Next();) {
    auto job = rows.Parse<wire::Job>(1);
    // With its corrected paper.
    *job.mutable_source() = rows.Parse<v1::Source>(2);
    if (HasLaterSubmission(sql, census, job.source(), rows.Integer(0))) continue;
    submitters.insert(job.source().submitter());
    jobs[rows.Integer(0)].push_back(std::move(job));
  }
  RequireSettled(sql, census, submitters);
  return jobs;
}

}  // namespace census
