// Weights by name: two versions of a class load one made-up state_dict.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "server/worker/formats/subject.h"

namespace census {

using Checkpoint = std::vector<v1::Slot>;

// Returns a slot for each saved tensor of a new instance. `reseeded` gives those of an instance
// under another seed, which tell a random buffer from a computed table.
Checkpoint CheckpointOf(std::span<const NamedTensor> saved,
                        absl::FunctionRef<std::vector<NamedTensor>()> reseeded);

// Returns a hash of the names and shapes.
std::string LayoutOf(std::span<const v1::Slot> checkpoint);

// Returns a state_dict in float64. A slot without a fill keeps what `saved` has under its name.
std::vector<NamedTensor> PlanByName(std::span<const v1::Slot> checkpoint,
                                    std::span<const NamedTensor> saved);

// Requires a new instance, and overwrites its weights. Returns the tensors that it saved, and its
// initial values as `checkpoint` would hold them, wherever a load hook only renames, transposes,
// packs, shifts or scales an entry.
std::vector<NamedTensor> InitialStateOf(Instance& instance, std::span<const v1::Slot> checkpoint);

// They share no memory with the given ones.
std::vector<NamedTensor> Copied(std::vector<NamedTensor> tensors);

}  // namespace census
