// census check: makes one of the two checks, and reports it wherever the flags say.

#include <fstream>
#include <iostream>

#include "client/check/against_commit.h"
#include "client/check/against_lock.h"
#include "client/check/report.h"
#include "client/cli/commands.h"
#include "client/errors.h"
#include "client/project/git.h"
#include "client/report/repro.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

void Write(const fs::path& file, std::ios::openmode mode, const std::string& text) {
  if (file.has_parent_path()) fs::create_directories(file.parent_path());
  if (!(std::ofstream(file, mode) << text << std::flush))
    throw BadInput("cannot write " + file.string());
}

// For the first failure that has a script.
void WriteFirstRepro(const std::vector<Judged>& all, const fs::path& file) {
  Judged first;
  for (const Judged& judged : all) {
    if (judged.Fails()) first.Offer(judged.script);
  }
  if (absl::IsUnknown(first.script.status()))
    first.script = absl::NotFoundError("no failure is a difference between two pieces of code");
  WriteRepro(first.script, file);
}

// CI would otherwise show no report, or that of an earlier run.
Checked CheckOrReportWhyNot(Options options, const CheckOptions& check) {
  try {
    const fs::path here =
        fs::weakly_canonical(
            fs::absolute(options.selection.config.empty() ? kConfigName : options.selection.config))
            .parent_path();
    options.project = Git(here).top().value_or("");
    return check.against.empty() ? CheckAgainstLock(options, check)
                                 : CheckAgainstCommit(options, check);
  } catch (const std::exception& error) {
    if (!check.junit.empty()) Write(check.junit, std::ios::trunc, JunitXmlOfError(error.what()));
    throw;
  }
}

}  // namespace

bool Check(const Options& options, const CheckOptions& check) {
  const Checked checked = CheckOrReportWhyNot(options, check);
  const v1::CheckReport report = ReportOf(checked.all);
  std::cout << CheckReportText(report, checked.advice, options.format) << std::flush;
  if (check.annotate) std::cerr << GithubAnnotations(report);
  if (!check.junit.empty()) Write(check.junit, std::ios::trunc, JunitXml(report));
  if (!check.summary.empty())
    Write(check.summary, std::ios::app, CheckReportText(report, checked.advice, Format::kMarkdown));
  if (!check.repro.empty() && !report.passed()) WriteFirstRepro(checked.all, check.repro);
  return report.passed();
}

}  // namespace census::client
