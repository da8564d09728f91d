// What one child said in a fit or a run. None of it is trusted.

#pragma once

#include <string>
#include <vector>

#include "server/core/messages.h"

namespace census {

struct Transcript {
  // Leaves out probes that are malformed. Returns false once the child has said too much.
  bool Add(wire::ChildMessage& message);

  bool is_answered = false;
  // Until then, its last word on its progress.
  wire::Answer answer;
  wire::Probing probing;
  std::vector<std::string> groups;
  // How it ended, if that was after its answer and in the last of its groups.
  std::string cause_of_loss;
  // It may have been killed from outside.
  bool was_killed = false;
  size_t probe_bytes = 0;
};

// Gives a compared member's result its probes, family and sketches. `output` is the cluster's. If
// that would be too much to store, `probing` is replaced by a doubt that says so.
void RecordProbes(wire::Probing& probing, const wire::RawOutput& output, bool is_archive,
                  wire::Result& result);

}  // namespace census
