#include "client/check/report.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "client/report/diff_report.h"
#include "proto/support/phrases.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

bool Fails(const v1::CheckResult& result) { return !result.problems().empty(); }

void WriteProblem(const v1::Problem& problem, int depth, Document& document) {
  const v1::Location& location = problem.location();
  document.Item(depth, absl::StrCat(document.Code(Place(location.path(), location.line())), ": ",
                                    document.Plain(problem.message())));
  if (!problem.has_diff()) return;
  const bool is_pin = problem.kind() == v1::PROBLEM_KIND_NOT_SAME_AS;
  document.Item(depth + 1,
                absl::StrCat(is_pin ? "Against that" : "Against the old code", " (A), it is ",
                             document.Plain(problem.diff().summary()), "."));
  if (problem.diff().has_difference()) {
    WriteDifference(problem.diff().difference(), depth + 1, is_pin ? "A, pinned" : "A, before",
                    "B, now", document);
  }
}

std::string ProblemText(const v1::Problem& problem) {
  Document document(Format::kText);
  WriteProblem(problem, 0, document);
  return document.text();
}

// XML has no way to write the last two characters.
std::string Xml(std::string_view text) {
  return absl::StrReplaceAll(text, {{"&", "&amp;"},
                                    {"<", "&lt;"},
                                    {">", "&gt;"},
                                    {"\"", "&quot;"},
                                    {"\uFFFE", "?"},
                                    {"\uFFFF", "?"}});
}

std::string CommandData(std::string_view text) {
  return absl::StrReplaceAll(text, {{"%", "%25"}, {"\r", "%0D"}, {"\n", "%0A"}});
}

std::string CommandProperty(std::string_view text) {
  return absl::StrReplaceAll(CommandData(text), {{":", "%3A"}, {",", "%2C"}});
}

}  // namespace

std::string CheckReportText(const v1::CheckReport& report, Format format) {
  if (format == Format::kJson) return JsonText(report);
  const auto failed = static_cast<int>(std::ranges::count_if(report.results(), Fails));
  const std::string all = Count(report.results_size(), "implementation");
  Document document(format);
  document.Heading(1, report.passed() ? "Census check passed: " + all
                                      : absl::StrCat("Census check failed: ", failed, " of ", all));
  for (const v1::CheckResult& result : report.results()) {
    document.Item(0, absl::StrCat(Fails(result) ? "FAILED " : "ok ", document.Code(result.name())));
    for (const v1::Problem& problem : result.problems()) WriteProblem(problem, 1, document);
    for (const std::string& note : result.notes()) document.Item(1, document.Plain(note));
  }
  const auto update_helps = [](const v1::CheckResult& result) {
    return std::ranges::any_of(result.problems(), [](const v1::Problem& problem) {
      return problem.kind() != v1::PROBLEM_KIND_NOT_COMPARED &&
             problem.kind() != v1::PROBLEM_KIND_NOT_SAME_AS;
    });
  };
  if (std::ranges::any_of(report.results(), update_helps)) {
    document.Paragraph(absl::StrCat("If this is intended, run ",
                                    format == Format::kText
                                        ? "`census check --update`"
                                        : document.Code("census check --update"),
                                    " and commit census.lock."));
  }
  document.Paragraph(document.Plain(report.caveat()));
  return document.text();
}

std::string JunitXml(const v1::CheckReport& report) {
  const std::string counts =
      absl::StrCat(R"(name="census check" tests=")", report.results_size(), R"(" failures=")",
                   std::ranges::count_if(report.results(), Fails), R"(" errors="0")");
  std::string xml = absl::StrCat("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites ", counts,
                                 ">\n  <testsuite ", counts, ">\n");
  for (const v1::CheckResult& result : report.results()) {
    absl::StrAppend(&xml, R"(    <testcase classname="census" name=")",
                    Xml(Printable(result.name())), "\"");
    if (!Fails(result)) {
      xml += "/>\n";
      continue;
    }
    // Most readers show only one failure of a test case.
    const v1::Problem& first = result.problems(0);
    absl::StrAppend(&xml, " file=\"", Xml(Printable(first.location().path())), "\" line=\"",
                    first.location().line(), "\">\n      <failure type=\"", Spoken(first.kind()),
                    "\" message=\"", Xml(Printable(first.message())), "\">");
    for (const v1::Problem& problem : result.problems()) xml += Xml(ProblemText(problem));
    xml += "</failure>\n    </testcase>\n";
  }
  return xml + "  </testsuite>\n</testsuites>\n";
}

std::string GithubAnnotations(const v1::CheckReport& report) {
  const char* workspace = std::getenv("GITHUB_WORKSPACE");
  std::string commands;
  for (const v1::CheckResult& result : report.results()) {
    for (const v1::Problem& problem : result.problems()) {
      const fs::path file = fs::proximate(problem.location().path(),
                                          workspace != nullptr ? workspace : fs::current_path());
      absl::StrAppend(
          &commands, "::error file=", CommandProperty(file.string()),
          ",line=", std::max(problem.location().line(), 1), ",title=",
          CommandProperty(Printable(absl::StrCat(result.name(), ": ", Spoken(problem.kind())))),
          "::", CommandData(ProblemText(problem)), "\n");
    }
  }
  return commands;
}

}  // namespace census::client
