// census lint: examines what the paths hold, and reports the findings wherever the flags say.

#include <algorithm>
#include <iostream>
#include <map>
#include <ranges>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "client/cli/commands.h"
#include "client/errors.h"
#include "client/lint/gathering.h"
#include "client/lint/report.h"
#include "client/project/text_file.h"
#include "client/report/repro.h"
#include "client/rpc/session.h"
#include "proto/support/phrases.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

// "looks_ahead_in_Attention.py", with a number from the second on.
void WriteScripts(const v1::LintReport& report, const fs::path& folder) {
  std::map<std::string, int> uses;
  int written = 0;
  for (const v1::LintFinding& found : report.findings() | std::views::filter(Counts)) {
    const v1::Finding& finding = found.finding();
    if (finding.script().empty()) {
      Warn(absl::StrCat("--repro: there is no script for ", KindName(finding.kind()), " in ",
                        found.name()));
      continue;
    }
    std::string stem = absl::StrCat(KindName(finding.kind()), "_in_",
                                    found.name().substr(found.name().rfind(':') + 1, 100));
    std::ranges::replace_if(stem, [](char letter) { return !absl::ascii_isalnum(letter); }, '_');
    if (const int use = ++uses[absl::AsciiStrToLower(stem)]; use > 1)
      absl::StrAppend(&stem, "-", use);
    SaveScript(finding.script(), folder / (stem + ".py"));
    ++written;
  }
  if (written > 0) Warn(absl::StrCat("wrote ", Count(written, "script"), " to ", folder.string()));
}

}  // namespace

bool Lint(const Options& options, const LintOptions& lint) {
  Options whole = options;
  whole.selection.all = options.selection.names.empty();
  const Bundle bundle = Collect(whole.selection);
  std::vector<v1::Member> members;
  // A commit hook passes files that define no layer too, so finding none is no error.
  RejectAny(Session(whole)
                .Examine(bundle, [&](const v1::Member& member) { members.push_back(member); })
                .unknown_names());
  const v1::LintReport report = Gather(members, bundle);

  std::cout << (options.format == Format::kJson ? JsonText(report) : FindingLines(report))
            << std::flush;
  std::cerr << (lint.annotate ? GithubAnnotations(report) : "") << ClosingLines(report);
  if (lint.sarif.has_parent_path()) fs::create_directories(lint.sarif.parent_path());
  if (!lint.sarif.empty()) ReplaceFile(lint.sarif, Sarif(report));
  if (!lint.repro.empty()) WriteScripts(report, lint.repro);
  return report.passed();
}

}  // namespace census::client
