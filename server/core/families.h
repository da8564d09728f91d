// From probes to a family's id, and from members to families.

#pragma once

#include <string_view>
#include <vector>

#include "server/core/messages.h"

namespace census {

// The group of probing that all others build on.
inline constexpr std::string_view kWeightsGroup = "weights";
// An archive's output with its own weights, and a summary of those weights.
inline constexpr std::string_view kSavedWeights = "saved_weights";
inline constexpr std::string_view kSavedMoments = "saved_moments";
inline constexpr std::string_view kNoBiases = "no_biases";
inline constexpr std::string_view kFurtherOutputs = "further_outputs";

bool IsCoreProbe(std::string_view name);

// Whether there is no family without this group.
bool IsEssentialGroup(std::string_view name);

// Gives a compared member its probes, its findings, and its family or the reason for having none.
// Requires probes whose outputs are valid and hold an array.
void RecordProbing(const wire::Probing& probing, wire::Result& result);

// Of a bucket that has its clusters. Sorted by id.
std::vector<v1::Family> AssembleFamilies(const v1::Bucket& bucket);

}  // namespace census
