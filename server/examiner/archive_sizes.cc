#include "server/examiner/archive_sizes.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "server/core/arguments.h"
#include "server/core/status_macros.h"

namespace census {
namespace {

// Each constructs and calls the source once.
constexpr int kMostTrials = 80;
// Of heads, groups, layers or a ratio of widths, which no weight's shape shows.
constexpr std::array kCounts = {4, 8, 2, 1, 3, 6, 12, 16};
// Wide enough for an archive with float32 constants.
constexpr double kTolerance = 1e-5;

// What one call shows of an implementation's sizes.
struct Look {
  // Of its state_dict: each axis of each tensor, with its size.
  std::multiset<std::pair<int, int>> axes;
  // The root mean square of each operation's result.
  std::set<double> magnitudes;
};

// Returns nothing if it doesn't run with these arguments.
absl::StatusOr<std::optional<Look>> LookAt(const Side& side, const v1::Arguments& arguments,
                                           Examiner& examiner, const std::stop_token& stop) {
  wire::RunRequest request;
  request.set_purpose(wire::PURPOSE_OBSERVE);
  *request.mutable_arguments() = arguments;
  wire::ObserveRequest& observe = *request.mutable_observe();
  observe.set_matching(wire::MATCHING_BY_ORDER);
  observe.set_for_archive(true);
  observe.set_trace(true);
  observe.add_wanted()->mutable_probe()->set_name("base");
  ASSIGN_OR_RETURN(const Transcript said, examiner.Explain(side.job, request, stop));
  if (said.probing.observed().empty() || !said.probing.observed(0).has_trace()) return std::nullopt;
  const wire::Observed& observed = said.probing.observed(0);
  Look look;
  for (const v1::Slot& slot : observed.observation().checkpoint()) {
    for (int axis = 0; const int size : slot.shape()) look.axes.emplace(axis++, size);
  }
  for (const wire::Operation& operation : observed.trace().operations()) {
    for (const wire::Moments& result : operation.results()) {
      if (std::isfinite(result.root_mean_square()))
        look.magnitudes.insert(result.root_mean_square());
    }
  }
  return look;
}

// How many axes only one has, and how many of the archive's values the source never computes.
std::pair<size_t, ptrdiff_t> Distance(const Look& archive, const Look& source) {
  std::vector<std::pair<int, int>> unshared;
  std::ranges::set_symmetric_difference(archive.axes, source.axes, std::back_inserter(unshared));
  return {unshared.size(), std::ranges::count_if(archive.magnitudes, [&](double wanted) {
            const auto nearest = source.magnitudes.lower_bound(wanted * (1 - kTolerance));
            return nearest == source.magnitudes.end() || *nearest > wanted * (1 + kTolerance);
          })};
}

// Likeliest first.
std::vector<int> Candidates(const Look& archive, const Look& source) {
  std::vector<int> sizes;
  const auto add = [&](int size) {
    if (size > 0 && std::ranges::count(sizes, size) == 0) sizes.push_back(size);
  };
  std::vector<std::pair<int, int>> lacking;
  std::ranges::set_difference(archive.axes, source.axes, std::back_inserter(lacking));
  for (const auto& [_, size] : lacking) add(size);
  std::ranges::for_each(kCounts, add);
  // A weight may pack several matrices, or heads.
  for (const auto& [_, size] : lacking) {
    for (const int count : kCounts) add(size % count == 0 ? size / count : 0);
  }
  return sizes;
}

// The constructor's integers that nobody has declared.
std::vector<std::string> OpenSizes(const v1::Arguments& arguments) {
  std::vector<std::string> names;
  for (const v1::Argument& argument : arguments.init()) {
    int size = 0;
    if (argument.origin() != v1::ORIGIN_DECLARED &&
        absl::SimpleAtoi(argument.value().python(), &size) && size > 0)
      names.push_back(argument.name());
  }
  return names;
}

// Returns nothing if it has that value already.
std::optional<v1::Arguments> WithSize(v1::Arguments arguments, const std::string& name, int size) {
  v1::Argument& argument = *std::ranges::find(*arguments.mutable_init(), name, &v1::Argument::name);
  if (argument.value().python() == absl::StrCat(size)) return std::nullopt;
  argument.clear_value();
  argument.mutable_value()->set_python(absl::StrCat(size));
  argument.set_origin(v1::ORIGIN_FITTED);
  return arguments;
}

}  // namespace

absl::StatusOr<std::optional<v1::Arguments>> SizesOfArchive(const Side& archive, const Side& source,
                                                            Examiner& examiner,
                                                            const std::stop_token& stop) {
  v1::Arguments best = source.examined.member.arguments();
  const std::vector<std::string> names = OpenSizes(best);
  if (names.empty()) return std::nullopt;
  ASSIGN_OR_RETURN(const std::optional<Look> wanted,
                   LookAt(archive, archive.examined.member.arguments(), examiner, stop));
  ASSIGN_OR_RETURN(const std::optional<Look> first, LookAt(source, best, examiner, stop));
  if (!wanted || !first) return std::nullopt;

  const auto at_first = Distance(*wanted, *first);
  auto distance = at_first;
  const std::vector<int> sizes = Candidates(*wanted, *first);
  std::set<std::string> tried;
  // Every size for every name, and from the start again after each gain.
  for (size_t next = 0; next < sizes.size() * names.size() && tried.size() < kMostTrials &&
                        distance != decltype(distance)();) {
    const auto changed = WithSize(best, names[next % names.size()], sizes[next / names.size()]);
    ++next;
    if (!changed || !tried.insert(ArgumentsIdentity(*changed)).second) continue;
    ASSIGN_OR_RETURN(const std::optional<Look> look, LookAt(source, *changed, examiner, stop));
    if (!look || Distance(*wanted, *look) >= distance) continue;
    distance = Distance(*wanted, *look);
    best = *changed;
    next = 0;
  }
  return distance < at_first ? std::optional(best) : std::nullopt;
}

}  // namespace census
