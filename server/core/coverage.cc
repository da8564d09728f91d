#include "server/core/coverage.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "proto/support/phrases.h"
#include "proto/support/words.h"

namespace census {
namespace {

std::string NotRun(int count, bool versions, bool in_a) {
  if (!versions)
    return absl::StrCat("No probe ran ", Count(count, "line"), " of ", in_a ? "A." : "B.");
  return absl::StrCat("No probe ran ", Count(count, in_a ? "deleted line" : "changed line"),
                      ". Declare arguments, a method or calls that reach it in census.toml.");
}

void AddUnrunOf(const Hearing& hearing, bool in_a, const Coverage& ran, v1::Diff& diff) {
  const wire::Plan& own = (in_a ? hearing.a : hearing.b).plan;
  const wire::Plan& other = (in_a ? hearing.b : hearing.a).plan;
  Locations unrun;
  // Strangers share no statement, however alike they read.
  for (const wire::Statement* changed :
       Changed(own, hearing.related ? other : wire::Plan::default_instance())) {
    if (!ran.Has(*changed)) AddOnce(changed->location(), unrun);
  }
  if (unrun.empty()) return;
  v1::Discrepancy& discrepancy =
      AddDiscrepancy(v1::ASPECT_UNCHECKED, NotRun(unrun.size(), hearing.versions, in_a), diff);
  *discrepancy.mutable_locations() = std::move(unrun);
  discrepancy.set_in_a(in_a);
}

}  // namespace

void AddOnce(const v1::Location& location, Locations& locations) {
  const auto is_same = [&](const v1::Location& other) {
    return other.line() == location.line() && other.path() == location.path();
  };
  if (std::ranges::none_of(locations, is_same)) *locations.Add() = location;
}

void Coverage::Add(const wire::Observed& observed, v1::Aspect aspect) {
  for (const wire::Observed::Lines& file : observed.lines()) {
    if (file.aspect() != aspect) continue;
    for (const int line : file.lines()) lines_.emplace(file.path(), line);
  }
}

bool Coverage::Has(const wire::Statement& statement) const {
  const v1::Location& start = statement.location();
  if (statement.arm() != 0) return lines_.contains({start.path(), statement.arm()});
  const auto next = lines_.lower_bound({start.path(), start.line()});
  return next != lines_.end() && next->first == start.path() &&
         next->second <= std::max(statement.last_line(), start.line());
}

std::vector<const wire::Statement*> Changed(const wire::Plan& plan, const wire::Plan& other) {
  std::multiset<std::string_view> known;
  for (const wire::Statement& statement : other.statements()) known.insert(statement.key());
  std::vector<const wire::Statement*> changed;
  for (const wire::Statement& statement : plan.statements()) {
    if (!known.extract(statement.key()) && !statement.is_inert()) changed.push_back(&statement);
  }
  return changed;
}

void AddUnrun(const Hearing& hearing, const Coverage& a, const Coverage& b, v1::Diff& diff) {
  AddUnrunOf(hearing, /*in_a=*/false, b, diff);
  AddUnrunOf(hearing, /*in_a=*/true, a, diff);
  if (!hearing.versions) return;
  for (const wire::Statement* changed : Changed(hearing.b.plan, hearing.a.plan))
    AddOnce(changed->location(), *diff.mutable_changed_lines());
}

void AddDeclaredInVain(const wire::Observed& observed, v1::Diff& diff) {
  const auto& showings = observed.observation().showings();
  const auto refused = std::ranges::find_if(showings, &v1::Showing::has_refusal);
  v1::Discrepancy& discrepancy = AddDiscrepancy(
      v1::ASPECT_UNCHECKED,
      absl::StrCat(
          "The declared probe \"", observed.observation().probe().name(), "\" ",
          refused == showings.end() ? "gives only NaN" : "raises " + Cause(refused->refusal()),
          "."),
      diff);
  *discrepancy.mutable_probe() = observed.observation().probe();
  if (refused != showings.end() && refused->refusal().has_location())
    *discrepancy.add_locations() = refused->refusal().location();
}

}  // namespace census
