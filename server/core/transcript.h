// What one child said in a fit or a run. None of it is trusted.

#pragma once

#include <string>
#include <vector>

#include "server/core/messages.h"

namespace census {

struct Transcript {
  // Leaves out probes that are malformed. Returns false once the child has said too much.
  bool Add(wire::ChildMessage& message);

  // Adds the probes of a later child, which skipped the groups that this one began.
  void Continue(Transcript later);
  // Gives up the group that the child ended in, if it did.
  void NoteLoss();
  // Whether another child could take the groups that remain.
  bool CanContinue() const;

  bool is_answered = false;
  // Until then, its last word on its progress.
  wire::Answer answer;
  wire::Probing probing;
  // Those that it began.
  std::vector<wire::ProbeGroup> groups;
  // How it ended, if that was after its answer and in the last of its groups.
  std::string cause_of_loss;
  bool lost_probes = false;
  size_t probe_bytes = 0;
};

// Gives a compared member's result its probes and family. If that would be too much to store,
// `probing` is replaced by a reason for no family that says so.
void RecordProbes(wire::Probing& probing, wire::Result& result);

}  // namespace census
