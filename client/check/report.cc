#include "client/check/report.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <pugixml.hpp>
#include <sstream>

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
  pugi::xml_document xml;
  xml.load_string(R"(<?xml version="1.0" encoding="UTF-8"?><testsuites><testsuite/></testsuites>)",
                  pugi::parse_declaration);
  pugi::xml_node suite = xml.document_element().first_child();
  for (pugi::xml_node node : {suite.parent(), suite}) {
    node.append_attribute("name") = "census check";
    node.append_attribute("tests") = report.results_size();
    node.append_attribute("failures") = std::ranges::count_if(report.results(), Fails);
    node.append_attribute("errors") = 0;
  }
  for (const v1::CheckResult& result : report.results()) {
    pugi::xml_node test = suite.append_child("testcase");
    test.append_attribute("classname") = "census";
    test.append_attribute("name") = Printable(result.name());
    if (!Fails(result)) continue;
    // Most readers show only one failure of a test case.
    const v1::Problem& first = result.problems(0);
    test.append_attribute("file") = Printable(first.location().path());
    test.append_attribute("line") = first.location().line();
    pugi::xml_node failure = test.append_child("failure");
    failure.append_attribute("type") = Spoken(first.kind());
    failure.append_attribute("message") = Printable(first.message());
    for (const v1::Problem& problem : result.problems())
      failure.append_child(pugi::node_pcdata).set_value(ProblemText(problem));
  }
  std::ostringstream text;
  xml.save(text, "  ");
  // XML has no way to write these two characters.
  return absl::StrReplaceAll(text.view(), {{"\uFFFE", "?"}, {"\uFFFF", "?"}});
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
