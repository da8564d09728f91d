#include "client/check/report.h"

#include <algorithm>
#include <pugixml.hpp>
#include <sstream>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "client/report/annotation.h"
#include "client/report/diff_report.h"
#include "proto/support/phrases.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

// Its aspect, if its kind doesn't say more.
std::string TitleOf(const v1::Problem& problem) {
  return problem.kind() == v1::PROBLEM_KIND_CHANGED ? Spoken(problem.aspect())
                                                    : Spoken(problem.kind());
}

bool Fails(const v1::CheckResult& result) { return !result.problems().empty(); }

void WriteProblem(const v1::Problem& problem, int depth, Document& document) {
  const v1::Location& location = problem.location();
  const bool has_aspect = problem.aspect() != v1::ASPECT_UNSPECIFIED;
  document.Item(
      depth, absl::StrCat(document.Code(Place(location.path(), location.line())), ": ",
                          document.Plain(has_aspect ? "[" + Spoken(problem.aspect()) + "] " : ""),
                          document.Plain(problem.message())));
  v1::Discrepancy discrepancy = problem.discrepancy();
  const bool is_pin = problem.kind() == v1::PROBLEM_KIND_NOT_SAME_AS;
  if (is_pin) {
    document.Item(depth + 1, absl::StrCat("Against that (A), it is ",
                                          document.Plain(problem.diff().summary()), "."));
    if (!discrepancy.message().empty())
      document.Item(depth + 1, document.Plain(discrepancy.message()));
    if (!discrepancy.difference().has_b())
      *discrepancy.mutable_difference() = problem.diff().difference();
  }
  WriteDiscrepancy(discrepancy, depth + 1, is_pin ? "A, pinned" : "A, before", "B, now", document);
  if (problem.also_reaches().empty()) return;
  const auto append = [&](std::string* out, const std::string& name) {
    *out += document.Code(name);
  };
  document.Item(depth + 1, absl::StrCat("The same change also reaches ",
                                        absl::StrJoin(problem.also_reaches(), ", ", append), "."));
}

// Those that fail only by another's change count too, though they have no result of their own.
std::string CheckHeadline(const v1::CheckReport& report) {
  std::set<std::string_view> reached;
  for (const v1::CheckResult& result : report.results()) {
    for (const v1::Problem& problem : result.problems())
      reached.insert(problem.also_reaches().begin(), problem.also_reaches().end());
  }
  const auto others = static_cast<int>(reached.size());
  const std::string all = Count(report.results_size() + others, "implementation");
  if (report.passed()) return "Census check passed: " + all;
  return absl::StrCat("Census check failed: ",
                      std::ranges::count_if(report.results(), Fails) + others, " of ", all);
}

std::string AdviceText(std::string_view advice, Format format, const Document& document) {
  if (format == Format::kText) return Printable(advice);
  std::string text;
  for (bool is_code = false; const std::string_view part : absl::StrSplit(advice, '`'))
    text += std::exchange(is_code, !is_code) ? document.Code(part) : document.Plain(part);
  return text;
}

std::string ProblemText(const v1::Problem& problem) {
  Document document(Format::kText);
  WriteProblem(problem, 0, document);
  return document.text();
}

pugi::xml_node StartSuite(pugi::xml_document& xml, int64_t tests, int64_t failures,
                          int64_t errors) {
  xml.load_string(R"(<?xml version="1.0" encoding="UTF-8"?><testsuites><testsuite/></testsuites>)",
                  pugi::parse_declaration);
  const pugi::xml_node suite = xml.document_element().first_child();
  for (pugi::xml_node node : {suite.parent(), suite}) {
    node.append_attribute("name") = "census check";
    node.append_attribute("tests") = tests;
    node.append_attribute("failures") = failures;
    node.append_attribute("errors") = errors;
  }
  return suite;
}

pugi::xml_node AddCase(pugi::xml_node suite, std::string_view name) {
  pugi::xml_node test = suite.append_child("testcase");
  test.append_attribute("classname") = "census";
  test.append_attribute("name") = Printable(name);
  return test;
}

std::string XmlText(const pugi::xml_document& xml) {
  std::ostringstream text;
  xml.save(text, "  ");
  // XML has no way to write these two characters.
  return absl::StrReplaceAll(text.view(), {{"\uFFFE", "?"}, {"\uFFFF", "?"}});
}

}  // namespace

std::string CheckReportText(const v1::CheckReport& report, std::string_view advice, Format format) {
  if (format == Format::kJson) return JsonText(report);
  Document document(format);
  document.Heading(1, CheckHeadline(report));
  for (const v1::CheckResult& result : report.results()) {
    document.Item(0, absl::StrCat(Fails(result) ? "FAILED " : "ok ", document.Code(result.name())));
    for (const v1::Problem& problem : result.problems()) WriteProblem(problem, 1, document);
    for (const std::string& note : result.notes()) document.Item(1, document.Plain(note));
  }
  if (!advice.empty()) document.Paragraph(AdviceText(advice, format, document));
  document.Paragraph(document.Plain(report.caveat()));
  return document.text();
}

std::string JunitXml(const v1::CheckReport& report) {
  pugi::xml_document xml;
  pugi::xml_node suite =
      StartSuite(xml, report.results_size(), std::ranges::count_if(report.results(), Fails), 0);
  for (const v1::CheckResult& result : report.results()) {
    pugi::xml_node test = AddCase(suite, result.name());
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
  return XmlText(xml);
}

std::string JunitXmlOfError(std::string_view message) {
  pugi::xml_document xml;
  AddCase(StartSuite(xml, 1, 0, 1), "census check")
      .append_child("error")
      .append_attribute("message") = Printable(message);
  return XmlText(xml);
}

std::string GithubAnnotations(const v1::CheckReport& report) {
  std::string commands;
  for (const v1::CheckResult& result : report.results()) {
    for (const v1::Problem& problem : result.problems()) {
      commands +=
          Annotation(problem.location(), absl::StrCat(result.name(), ": ", TitleOf(problem)),
                     ProblemText(problem));
    }
  }
  return commands;
}

}  // namespace census::client
