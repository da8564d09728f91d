#include "server/core/places.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "proto/support/source_path.h"
#include "server/core/likeness.h"
#include "server/core/result.h"

namespace census {
namespace {

// As census_worker/findings/script.py writes it.
constexpr std::string_view kPathKey = "\n    \"path\": ";

std::string PathLine(const std::string& path) {
  return absl::StrCat(kPathKey, "\"", absl::StrReplaceAll(path, {{"\\", "\\\\"}, {"\"", "\\\""}}),
                      "\",");
}

bool HasFile(const wire::Implementation& source, const std::string& path) {
  return path == source.path() || std::ranges::count(source.files(), path, &v1::File::path) > 0;
}

// The path in `source` of a file with the very content of the one that another has at `path`.
std::string TwinOf(const std::string& path, const wire::Implementation& source,
                   std::span<const wire::Implementation> others) {
  for (const wire::Implementation& other : others) {
    const auto theirs = std::ranges::find(other.files(), path, &v1::File::path);
    if (theirs == other.files().end()) continue;
    const auto own = std::ranges::find(source.files(), theirs->sha256(), &v1::File::sha256);
    if (own != source.files().end()) return own->path();
  }
  return "";
}

// Zero unless just one line of its definition has this text.
int LineWith(std::string_view text, const wire::Implementation& source) {
  std::vector<int> found;
  for (int number = source.line();
       const std::string_view line : absl::StrSplit(source.definition(), '\n')) {
    if (!text.empty() && absl::StripAsciiWhitespace(line) == text) found.push_back(number);
    ++number;
  }
  return found.size() == 1 ? found.front() : 0;
}

// For a Failure or a Finding.
void MoveLocation(const wire::Implementation& source, std::span<const wire::Implementation> others,
                  auto& located) {
  if (!located.has_location() || HasFile(source, located.location().path())) return;
  v1::Location& location = *located.mutable_location();
  if (const std::string twin = TwinOf(location.path(), source, others); !twin.empty()) {
    location.set_path(twin);
  } else if (const int line = LineWith(location.text(), source); line > 0) {
    location.set_path(source.path());
    location.set_line(line);
  } else {
    located.clear_location();
  }
}

void MoveScript(const std::string& path, std::string& script) {
  const size_t start = script.find(kPathKey);
  const size_t end = script.find('\n', start + 1);
  // Only the script for a notebook can read one.
  if (start == std::string::npos || end == std::string::npos ||
      IsNotebookPath(path) != absl::EndsWithIgnoreCase(script.substr(0, end), ".ipynb\",")) {
    script.clear();
  } else {
    script.replace(start, end - start, PathLine(path));
  }
}

// Returns whether it was there already.
bool PlaceStep(const std::set<Line>& lines, v1::Portrait::Step& step) {
  v1::Location& location = *step.mutable_location();
  if (location.line() == 0 || lines.contains({location.path(), location.line(), location.text()}))
    return true;
  const auto text_of = [](const Line& line) { return std::get<2>(line); };
  if (std::ranges::count(lines, location.text(), text_of) == 1) {
    const auto& [path, number, _] = *std::ranges::find(lines, location.text(), text_of);
    location.set_path(path);
    location.set_line(number);
  } else {
    location.Clear();
  }
  return false;
}

bool PlaceSteps(const wire::Implementation& source, v1::Portrait& portrait) {
  // An archive's are in its author's files, wherever it lies.
  if (IsArchive(source.form())) return true;
  const std::set<Line> lines = LinesOf(source);
  bool were_there = true;
  for (v1::Portrait::Step& step : *portrait.mutable_steps()) {
    were_there &= PlaceStep(lines, step);
    for (v1::Portrait::Step& manner : *step.mutable_manners())
      were_there &= PlaceStep(lines, manner);
  }
  return were_there;
}

}  // namespace

std::set<Line> LinesOf(const wire::Implementation& source) {
  std::set<Line> lines;
  const auto add = [&](std::string_view path, int number, std::string_view text) {
    for (const std::string_view line : absl::StrSplit(text, '\n'))
      lines.emplace(path, number++, absl::StripAsciiWhitespace(line));
  };
  add(source.path(), source.line(), source.definition());
  for (const v1::Excerpt& helper : source.helpers())
    add(helper.path(), helper.line(), helper.text());
  return lines;
}

void DescribeAs(const wire::Implementation& source, wire::Result& result) {
  if (!result.has_portrait()) return;
  PlaceSteps(source, *result.mutable_portrait());
  result.mutable_member()->set_description(Describe(result.portrait()));
}

bool StepsAreIn(const wire::Result& result, const wire::Implementation& source) {
  v1::Portrait portrait = result.portrait();
  return PlaceSteps(source, portrait);
}

bool HasPlaces(const v1::Member& member) {
  // An archive's are in its author's files, wherever it lies.
  return !IsArchive(member.form()) &&
         (member.failure().has_location() ||
          std::ranges::any_of(member.findings(), [](const v1::Finding& finding) {
            return finding.has_location() || !finding.script().empty();
          }));
}

bool PlacesAreIn(const v1::Member& member, const wire::Implementation& source) {
  const auto is_inside = [&](const auto& located) {
    return !located.has_location() || HasFile(source, located.location().path());
  };
  return is_inside(member.failure()) &&
         std::ranges::all_of(member.findings(), [&](const v1::Finding& finding) {
           return is_inside(finding) &&
                  (finding.script().empty() ||
                   absl::StrContains(finding.script(), PathLine(source.path())));
         });
}

void MovePlaces(const wire::Implementation& source, std::span<const wire::Implementation> others,
                v1::Member& member) {
  if (member.has_failure()) MoveLocation(source, others, *member.mutable_failure());
  for (v1::Finding& finding : *member.mutable_findings()) {
    MoveLocation(source, others, finding);
    MoveScript(source.path(), *finding.mutable_script());
  }
}

}  // namespace census
