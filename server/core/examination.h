#pragma once

#include <optional>
#include <utility>
#include <variant>

#include "server/core/messages.h"

namespace census {

// One job's way to its result: the fit, unless its arguments are declared in full, and then the
// run. It does no work. Whoever drives it takes the step that Next names, on a worker or from the
// cache, and hands in what came of it.
class Examination {
 public:
  struct NeedFit {};
  struct NeedRun {
    v1::Arguments arguments;
  };
  struct Done {};

  // With `fitted`, it goes on from a fit that gave those arguments.
  explicit Examination(wire::Job job, std::optional<v1::Arguments> fitted = std::nullopt);

  std::variant<NeedFit, NeedRun, Done> Next() const;
  bool IsDone() const { return std::holds_alternative<Done>(Next()); }
  // Takes the result of the step that Next named.
  void Record(wire::Result result) { result_ = std::move(result); }
  // Returns the examination that should take its place if a GPU can be had, by what the last step
  // has shown. Nothing if a GPU would change nothing, or the job asks for the CPU.
  std::optional<Examination> OnGpu() const;
  // Returns the result, whose member now has its identity in a census. Requires IsDone.
  wire::Result Finish(const v1::Profile& profile) &&;

  const wire::Job& job() const { return job_; }

 private:
  wire::Job job_;
  std::optional<v1::Arguments> fitted_;
  // Of the last step. A fit that succeeded leaves the outcome open.
  std::optional<wire::Result> result_;
};

}  // namespace census
