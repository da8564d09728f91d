#include "server/core/showings.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <optional>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "proto/support/phrases.h"
#include "proto/support/sha256.h"
#include "proto/support/words.h"
#include "server/core/comparison.h"
#include "server/core/shared_input.h"

namespace census {
namespace {

using enum Contrast::Kind;

// One nudge shows the size of the noise only roughly.
constexpr double kNoiseMargin = 1e3;
// However badly conditioned a function is, a larger gap is never put down to noise.
constexpr double kMostNoise = 1e-6;
// With 30 degrees of freedom or more, chance gives this less than once in a hundred million.
constexpr double kStandardErrors = 8;
// A lock keeps four digits of a statistic.
constexpr double kStatisticDigits = 1e-3;
// Constants may have been computed in float32.
constexpr double kInitialTolerance = 1e-6;
constexpr double kFloat32Tolerance = 1e-4;
// A larger gap may be some faint noise that is drawn otherwise, beside draws that are alike.
constexpr double kSlightGap = 1e-3;

double Allowance(double noise, double scale) {
  return std::min(kNoiseMargin * noise, kMostNoise * std::max(1.0, scale));
}

double KernelAllowance(const v1::Reading& a, const v1::Reading& b, double scale) {
  // Until it has been measured, the error is that of one rounding.
  const double error = std::max({a.float32_error(), b.float32_error(), 0x1p-24 * scale});
  return std::min(kFloat32Margin * error, kMostFloat32Error * std::max(1.0, scale));
}

double LargestScale(const v1::Showing& showing) {
  double largest = 0;
  for (const v1::Reading& reading : showing.readings())
    largest = std::max(largest, reading.scale());
  return largest;
}

int64_t SizeOf(const v1::Reading& reading) {
  double size = 1;
  for (const int extent : reading.shape()) size = std::min(size * std::max(extent, 0), 1e18);
  return static_cast<int64_t>(size);
}

Contrast Differing(std::string what, Contrast::Kind kind = kDiffer) {
  Contrast contrast{.kind = kind, .what = std::move(what)};
  contrast.difference.set_mismatch(contrast.what);
  return contrast;
}

// Exact where both have their values. It leaves out those that aren't finite in A.
double GapOf(const v1::Reading& a, const v1::Reading& b) {
  const bool is_whole = !a.values().empty() && a.values_size() == b.values_size();
  const auto& xs = is_whole ? a.values() : a.sums();
  const auto& ys = is_whole ? b.values() : b.sums();
  double gap = is_whole ? 0 : std::abs(a.scale() - b.scale());
  for (int i = 0; i < std::min(xs.size(), ys.size()); ++i) {
    if (std::isnan(xs[i]) ? is_whole : xs[i] == ys[i]) continue;
    gap = std::max(gap, std::isnan(xs[i] - ys[i]) ? INFINITY : std::abs(xs[i] - ys[i]));
  }
  return gap;
}

bool HaveOneDistribution(const v1::Reading& a, const v1::Reading& b) {
  return std::ranges::equal(
      a.statistics(), b.statistics(), [](const v1::Statistic& x, const v1::Statistic& y) {
        return std::abs(x.mean() - y.mean()) <=
               (kStandardErrors * std::hypot(x.standard_error(), y.standard_error())) +
                   (kStatisticDigits * std::abs(x.mean()));
      });
}

v1::Difference DifferenceOf(const v1::Reading& a, const v1::Reading& b, double gap, double scale) {
  v1::Difference difference;
  if (!a.values().empty() && a.values_size() == b.values_size()) {
    wire::RawArray x;
    wire::RawArray y;
    *x.mutable_values() = a.values();
    *y.mutable_values() = b.values();
    difference = Explained(x, y, /*margin=*/1e-9 * scale);
  } else if (std::isfinite(gap) && scale > 0) {
    difference.set_largest_absolute_gap(gap);
    difference.set_largest_relative_gap(gap / scale);
  }
  return difference;
}

Contrast OfReadings(const v1::Reading& a, const v1::Reading& b, double scale,
                    const ContrastOptions& options) {
  const std::string& label = a.label();
  if (!std::ranges::equal(a.shape(), b.shape())) {
    return Differing(absl::StrCat(label, " has the shape ", ShapeText(a.shape()), " in A, and ",
                                  ShapeText(b.shape()), " in B"));
  }
  const bool is_mended = options.versions && b.non_finite() < a.non_finite();
  if (a.non_finite() != b.non_finite() && !is_mended) {
    return Differing(
        absl::StrCat(label, " has ", a.non_finite(), " NaNs in A, and ", b.non_finite(), " in B"));
  }
  // Sums can't leave out what was NaN.
  const double gap = is_mended && a.values().empty() ? 0 : GapOf(a, b);
  const double allowance = Allowance(std::max(a.noise(), b.noise()), scale) +
                           (options.with_kernels ? KernelAllowance(a, b, scale) : 0);
  if (gap <= (options.tolerance * scale) + allowance)
    return is_mended ? Differing(label + " is finite where it was not", kNote) : Contrast();
  const double relative = std::isfinite(gap) && scale > 0 ? gap / scale : 0;
  return {.kind = kDiffer,
          .what = relative > 0
                      ? std::format("{} differs by {} {:.2g} of its largest magnitude", label,
                                    a.values().empty() ? "about" : "up to", relative)
                      : label + " is NaN in other places",
          .gap = relative,
          .is_doubtful = gap <= 2 * (options.with_kernels ? kMostFloat32Error : kMostNoise) *
                                    std::max(1.0, scale),
          .difference = DifferenceOf(a, b, gap, scale)};
}

// For readings that differ under one seed.
void ConsiderSeeds(const v1::Reading& a, const v1::Reading& b, Contrast& contrast) {
  if (a.statistics().empty() || b.statistics().empty()) {
    contrast.is_doubtful = true;
    return;
  }
  contrast = HaveOneDistribution(a, b)
                 ? Contrast()
                 : Differing(a.label() + " has another distribution over seeds");
  contrast.by_distribution = true;
}

Contrast OfPrecision(const v1::Showing& a, const v1::Showing& b, const ContrastOptions& options) {
  // A sound rewrite moves the error by a small factor, or within a few units of the last place.
  double least = 0x1p-14;
  if (options.precision == v1::PRECISION_FLOAT16) least = 0x1p-7;
  if (options.precision == v1::PRECISION_BFLOAT16) least = 0x1p-5;
  const auto is_far_larger = [&](double x, double y) { return x > std::max(8 * y, least); };
  const bool is_worse = is_far_larger(b.error(), a.error());
  if (!is_worse && !is_far_larger(a.error(), b.error())) return {};
  const auto spoken = [](double error) {
    return std::isfinite(error) ? std::format("is off by {:.2g}", error) : "gives NaN or infinity";
  };
  const bool is_excused = a.has_large_scores() || b.has_large_scores();
  return Differing(
      absl::StrCat(
          "against its own float64 result, A ", spoken(a.error()), ", and B ", spoken(b.error()),
          is_excused ? ", where a product of two activations is too large for that dtype" : ""),
      is_excused || (options.versions && !is_worse) ? kNote : kDiffer);
}

Contrast OfRefusals(const v1::Showing& a, const v1::Showing& b, const ContrastOptions& options) {
  const v1::Failure& failure = a.has_refusal() ? a.refusal() : b.refusal();
  const bool is_of_precision = a.aspect() == v1::ASPECT_PRECISION;
  // That is about this machine's kernels, and not about the code.
  if (a.has_refusal() == b.has_refusal() ||
      (is_of_precision && absl::StrContains(failure.message(), "not implemented for")))
    return {.kind = kSilent};
  // Few kernels are meant for every dtype.
  const bool is_a_guard = options.with_kernels && !options.versions &&
                          failure.location().text().starts_with(
                              failure.exception() == "AssertionError" ? "assert" : "raise");
  if (options.versions && a.has_refusal() && !failure.missing_package().empty())
    return {.kind = kSilent};
  // It has gained a dtype, or an option: no program has an instance that the old code refused.
  const bool is_new = options.versions && a.has_refusal() &&
                      (is_of_precision || failure.stage() == v1::STAGE_CONSTRUCT);
  const bool is_excused = is_of_precision && (is_a_guard || std::isinf(a.error() + b.error()));
  Contrast contrast =
      Differing(absl::StrCat("only ", a.has_refusal() ? "A" : "B", " raises ", Cause(failure)),
                is_new || is_excused ? kNote : kDiffer);
  *(a.has_refusal() ? contrast.difference.mutable_a() : contrast.difference.mutable_b())
       ->mutable_location() = failure.location();
  return contrast;
}

// The first of the worst kind speaks for all. They are in doubt only if each that differs is.
void Merge(Contrast more, Contrast& all) {
  const auto is_settled = [](const Contrast& own) {
    return own.kind == kDiffer && !own.is_doubtful;
  };
  const bool is_doubtful = !is_settled(all) && !is_settled(more);
  const double gap = std::max(all.gap, more.gap);
  if (more.kind > all.kind) all = std::move(more);
  all.gap = gap;
  all.is_doubtful = is_doubtful;
}

// Whether the first results go up and down together over the seeds, as they do under the same
// draws. A small fault then shows in their gap, where statistics would drown it.
bool DrawAlike(const v1::Showing& a, const v1::Showing& b) {
  constexpr double kShareOfTheRange = 1e-2;
  constexpr double kLeastGap = 1e-9;
  const auto x = std::ranges::find(a.readings(), kUnderFurtherSeeds, &v1::Reading::label);
  const auto y = std::ranges::find(b.readings(), kUnderFurtherSeeds, &v1::Reading::label);
  if (x == a.readings().end() || y == b.readings().end() || x->values().empty()) return false;
  const auto [least, greatest] = std::ranges::minmax(x->values());
  const double gap = GapOf(*x, *y);
  // A gap of mere rounding says nothing of draws that don't change the sum, as a shuffle's.
  return gap > kLeastGap * greatest && gap < kShareOfTheRange * (greatest - least);
}

// Whether the seeds under which the two sides part all push one way. With equal chances they would
// cancel, however the sides draw. Seeds on which they agree add no noise, as they do to a mean.
bool HaveOtherChances(const v1::Showing& a, const v1::Showing& b) {
  // Chance gives this less than once in a million, whatever the sizes of the gaps.
  constexpr double kLeastImbalance = 5.5;
  if (a.outcomes().empty()) return false;
  const auto [least, greatest] = std::ranges::minmax(a.outcomes());
  const double slight = kSlightGap * std::max({greatest - least, greatest, -least});
  double sum = 0;
  double norm = 0;
  for (int seed = 0; seed < std::min(a.outcomes_size(), b.outcomes_size()); ++seed) {
    const double gap = a.outcomes(seed) - b.outcomes(seed);
    if (std::abs(gap) <= slight) continue;
    sum += gap;
    norm = std::hypot(norm, gap);
  }
  return std::abs(sum) > kLeastImbalance * norm;
}

Contrast OfValues(const v1::Showing& a, const v1::Showing& b, ContrastOptions options) {
  const bool is_initial = a.aspect() == v1::ASPECT_INITIALISATION;
  if (is_initial) options.tolerance = std::max(options.tolerance, kInitialTolerance);
  if (options.precision == v1::PRECISION_FLOAT32)
    options.tolerance = std::max(options.tolerance, kFloat32Tolerance);
  const bool drew = a.drew_random_numbers() || b.drew_random_numbers();
  const double largest =
      a.aspect() == v1::ASPECT_GRADIENT ? std::max(LargestScale(a), LargestScale(b)) : 0;
  Contrast all;
  bool tells = a.readings().empty();
  for (const v1::Reading& x : a.readings()) {
    const auto y = std::ranges::find(b.readings(), x.label(), &v1::Reading::label);
    if (y == b.readings().end()) continue;
    tells |= x.non_finite() < std::max<int64_t>(SizeOf(x), 1) || a.condensed();
    Contrast own = OfReadings(x, *y, std::max({x.scale(), y->scale(), largest}), options);
    const bool is_slight = own.gap < kSlightGap && x.label() == a.readings(0).label();
    if (own.gap > 0 && drew && !(is_slight && DrawAlike(a, b))) ConsiderSeeds(x, *y, own);
    own.label = x.label();
    Merge(std::move(own), all);
  }
  if (all.kind == kAgree && !tells) all.kind = kSilent;
  return all;
}

// The label of one that the other side lacks.
std::optional<std::string> Unpaired(const v1::Showing& some, const v1::Showing& others) {
  for (const v1::Reading& reading : some.readings()) {
    // Code may draw a number and ignore it, as at a rate of 0.
    if (reading.label() == kUnderFurtherSeeds &&
        std::ranges::adjacent_find(reading.values(), std::not_equal_to()) == reading.values().end())
      continue;
    if (std::ranges::count(others.readings(), reading.label(), &v1::Reading::label) == 0)
      return reading.label();
  }
  return std::nullopt;
}

Contrast OfResults(const v1::Showing& a, const v1::Showing& whole_b,
                   const ContrastOptions& options) {
  const v1::Showing condensed =
      a.condensed() && !whole_b.has_refusal() ? Condensed(whole_b) : v1::Showing();
  const v1::Showing& b = condensed.condensed() ? condensed : whole_b;
  if (a.has_refusal() || b.has_refusal()) return OfRefusals(a, b, options);
  if (a.form() != b.form()) {
    // The hash of a condensed one covers the names of tensors too.
    if (a.condensed() && !options.same_names && a.aspect() != v1::ASPECT_OUTPUT)
      return {.kind = kSilent};
    return Differing(a.condensed() ? "the results have other shapes, names, dtypes or containers"
                                   : absl::StrCat("A returns ", a.form(), ", and B ", b.form()));
  }
  if (a.aspect() == v1::ASPECT_PRECISION) return OfPrecision(a, b, options);
  Contrast contrast = OfValues(a, b, options);
  if (contrast.kind == kDiffer && !contrast.is_doubtful) return contrast;
  if (HaveOtherChances(a, b)) {
    contrast = Differing("the output takes its values with other chances");
    contrast.by_distribution = true;
  }
  if (contrast.kind == kDiffer) return contrast;
  const std::optional<std::string> lost = Unpaired(a, b);
  if (lost && !options.same_names && options.versions && a.aspect() == v1::ASPECT_INITIALISATION) {
    return Differing("the initial values of " + *lost +
                         " were not compared, since a load hook drops or recomputes it",
                     kNote);
  }
  if (!options.same_names) return contrast;
  if (lost) return Differing("only A has " + *lost);
  if (const auto label = Unpaired(b, a)) return Differing("only B has " + *label);
  return contrast;
}

// Requires that only one side has one.
Contrast OfStrayWrite(const v1::Showing& a, const v1::Showing& b, const ContrastOptions& options) {
  const bool in_b = b.has_stray_write();
  const v1::Failure& write = (in_b ? b : a).stray_write();
  Contrast contrast = Differing(absl::StrCat("only in ", in_b ? "B, " : "A, ", write.message()),
                                options.versions && !in_b ? kNote : kDiffer);
  v1::Divergence& place =
      *(in_b ? contrast.difference.mutable_b() : contrast.difference.mutable_a());
  place.set_operation("store");
  *place.mutable_location() = write.location();
  return contrast;
}

// For gradients that differ, where a side has no backward pass.
Contrast OfMissingBackward(const v1::Showing& a, const v1::Showing& b,
                           const ContrastOptions& options) {
  if (options.versions) {
    return b.lacks_backward()
               ? Differing("B launches a kernel that has no backward pass, where A had gradients")
               : Differing("B has a backward pass, which A lacked", kNote);
  }
  const std::string_view one = a.lacks_backward() ? "A launches" : "B launches";
  return Differing(
      absl::StrCat(a.lacks_backward() && b.lacks_backward() ? "both launch" : one,
                   " a kernel that has no backward pass, so only the forward pass was compared"),
      kNote);
}

}  // namespace

Contrast Contrasted(const v1::Showing& a, const v1::Showing& b, const ContrastOptions& options) {
  Contrast contrast = OfResults(a, b, options);
  // A lock keeps neither of these two. Its findings and its values tell.
  if (a.condensed()) return contrast;
  if (a.has_stray_write() != b.has_stray_write() && !a.has_refusal() && !b.has_refusal()) {
    if (Contrast stray = OfStrayWrite(a, b, options); stray.kind >= contrast.kind) return stray;
  }
  const bool explains = options.versions ? a.lacks_backward() != b.lacks_backward()
                                         : a.lacks_backward() || b.lacks_backward();
  return contrast.kind == kDiffer && explains && a.aspect() == v1::ASPECT_GRADIENT
             ? OfMissingBackward(a, b, options)
             : contrast;
}

v1::Showing Condensed(const v1::Showing& showing) {
  v1::Showing condensed = showing;
  condensed.clear_stray_write();
  condensed.clear_lacks_backward();
  condensed.clear_outcomes();
  if (showing.has_refusal()) {
    condensed.mutable_refusal()->Clear();
    condensed.mutable_refusal()->set_exception(showing.refusal().exception());
  }
  if (showing.has_refusal() || showing.aspect() == v1::ASPECT_INITIALISATION) return condensed;
  condensed.set_condensed(true);
  condensed.clear_readings();
  std::string form = showing.form();
  v1::Reading all;
  all.set_label(showing.aspect() == v1::ASPECT_GRADIENT ? "the gradient" : "the result");
  all.set_scale(1);
  all.mutable_sums()->Resize(2, 0);
  const double largest = showing.aspect() == v1::ASPECT_GRADIENT ? LargestScale(showing) : 0;
  for (const v1::Reading& reading : showing.readings()) {
    absl::StrAppend(&form, reading.label(), ShapeText(reading.shape()));
    all.set_non_finite(static_cast<int>(
        std::min<int64_t>(int64_t{all.non_finite()} + reading.non_finite(), INT32_MAX)));
    for (int i = 0; const v1::Statistic& own : reading.statistics()) {
      v1::Statistic& sum =
          i < all.statistics_size() ? *all.mutable_statistics(i) : *all.add_statistics();
      sum.set_mean(sum.mean() + own.mean());
      sum.set_standard_error(sum.standard_error() + own.standard_error());
      ++i;
    }
    const double scale = std::max(reading.scale(), largest);
    if (scale <= Allowance(reading.noise(), scale) || reading.sums_size() != 2) continue;
    // Each array counts in units of its own magnitude, and the second sum has that magnitude too.
    const double weight = 1 + (FloatAt(StreamOf(reading.label()), 0) / 8);
    all.set_sums(0, all.sums(0) + (weight * reading.sums(0) / scale));
    all.set_sums(1, all.sums(1) + (weight * ((reading.sums(1) / scale) + (std::log(scale) / 8))));
    all.set_noise(all.noise() + (reading.noise() / scale));
    all.set_float32_error(all.float32_error() + (reading.float32_error() / scale));
  }
  condensed.set_form(Shorten(HashOf({form})).substr(0, 6));
  if (!showing.readings().empty()) *condensed.add_readings() = std::move(all);
  return condensed;
}

}  // namespace census
