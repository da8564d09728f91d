#include "server/worker/probes/groups.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

namespace census {

void Groups::Take(std::string_view name, wire::ProbeGroup::Need need,
                  absl::FunctionRef<void()> body) {
  if (need != wire::ProbeGroup::NEED_LATER_GROUPS && std::ranges::count(request_.skip(), name) > 0)
    return;
  wire::ChildMessage message;
  message.mutable_probe_group()->set_name(name);
  message.mutable_probe_group()->set_need(need);
  server_.Send(message);
  report_.Clear();
  const auto give_up = [&](std::string_view why) {
    if (need != wire::ProbeGroup::NEED_UNSPECIFIED)
      report_.add_no_family_reasons(absl::StrCat("it can't be probed in float64: ", why));
  };
  try {
    body();
  } catch (const Refusal& refusal) {
    // As with any limit, the server starts another process for the remaining groups.
    if (refusal.answer.outcome() == v1::OUTCOME_OUT_OF_MEMORY)
      throw std::runtime_error("out of memory");
    give_up(refusal.what());
  } catch (const c10::Error& error) {
    give_up(error.what_without_backtrace());
  }
  // Every later probe would seem to be refused.
  if (device_.IsBroken()) throw std::runtime_error("a CUDA error");
  found_.mutable_findings()->MergeFrom(report_.findings());
  *message.mutable_probed() = std::move(report_);
  server_.Send(message);
}

}  // namespace census
