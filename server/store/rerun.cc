#include "server/store/rerun.h"

#include <algorithm>

namespace census {
namespace {

using ArgumentList = google::protobuf::RepeatedPtrField<v1::Argument>;

void Override(const ArgumentList& changes, ArgumentList& arguments) {
  for (const v1::Argument& change : changes) {
    const auto known = std::ranges::find(arguments, change.name(), &v1::Argument::name);
    (known == arguments.end() ? *arguments.Add() : *known) = change;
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
  repository.set_licence(source.licence());
  if (source.has_paper()) *repository.mutable_paper() = source.paper();
  *repository.mutable_files() = job.implementation().files();
  for (v1::File& file : *repository.mutable_files())
    file.set_import_only(file.path() != source.path());

  v1::Declaration& declaration = *repository.add_declarations() =
      job.implementation().declaration();
  declaration.clear_paper();
  declaration.set_path(source.path());
  declaration.set_symbol(source.symbol());
  declaration.set_census(job.implementation().census());
  Override(changes.init(), *declaration.mutable_arguments()->mutable_init());
  Override(changes.call(), *declaration.mutable_arguments()->mutable_call());
  return request;
}

}  // namespace census
