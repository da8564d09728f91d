// Compares what two implementations showed of one aspect on one probe.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "server/core/messages.h"

namespace census {

// Beside a kernel, a gap is put down to rounding up to so many times the result's own error in
// float32, but never past this share of its magnitude.
inline constexpr int kFloat32Margin = 16;
inline constexpr double kMostFloat32Error = 1e-4;

// The label of a reading that has a sum of the output for each of some seeds.
inline constexpr std::string_view kUnderFurtherSeeds = "the output under further seeds";

struct Contrast {
  enum class Kind : uint8_t {
    kAgree,
    // Neither says anything: both raised, or gave nothing but NaN.
    kSilent,
    // They differ, in a way that is only a note.
    kNote,
    kDiffer,
  };

  Kind kind = Kind::kAgree;
  // What differs, as a clause: "the output differs by up to 0.2 of its largest magnitude".
  std::string what;
  // The reading that does.
  std::string label;
  // Relative, and 0 where no gap can be measured.
  double gap = 0;
  // A closer look, at the noise or at the distribution over seeds, might yet find them the same.
  bool is_doubtful = false;
  // They draw other random numbers, and were compared by their distributions.
  bool by_distribution = false;
  v1::Difference difference;
};

struct ContrastOptions {
  // The relative gap that is put down to rounding.
  double tolerance = 0;
  v1::Precision precision = v1::PRECISION_UNSPECIFIED;
  // The sides name their tensors alike, so one that only one side has is a difference.
  bool same_names = true;
  // B is a later version, so where it mends a NaN or an error of precision, that is a note.
  bool versions = false;
  // A side launches kernels, whose constants hold only to float32's precision.
  bool with_kernels = false;
};

// `a` may be condensed. Takes showings that a job made up, too.
Contrast Contrasted(const v1::Showing& a, const v1::Showing& b, const ContrastOptions& options);

// Returns the showing as a lock keeps it. Requires that its noise was measured.
v1::Showing Condensed(const v1::Showing& showing);

}  // namespace census
