#include "server/worker/process/step.h"

#include <absl/strings/str_cat.h>

#include "server/core/battery.h"
#include "server/worker/comparison/observing.h"
#include "server/worker/formats/python_subject.h"
#include "server/worker/formats/script_subject.h"
#include "server/worker/probes/prober.h"
#include "server/worker/process/server_link.h"
#include "server/worker/tensors/device.h"
#include "server/worker/tensors/tensors.h"

namespace census {
namespace {

std::unique_ptr<Subject> Load(const wire::Implementation& implementation, ServerLink& server) {
  if (implementation.form() != v1::FORM_TORCHSCRIPT) return LoadWithPython(implementation, server);
  return LoadTorchScript(server.ReadFile(implementation.files(0).sha256()),
                         implementation.declaration().arguments());
}

// Loads the implementation, lets `work` fill in the answer, and sends that or the refusal.
// Returns the subject if all went well.
std::unique_ptr<Subject> Answer(const wire::Implementation& implementation,
                                const v1::Arguments& arguments, ServerLink& server,
                                absl::FunctionRef<void(Subject&, wire::Answer&)> work) {
  wire::ChildMessage message;
  wire::Answer& answer = *message.mutable_answer();
  std::unique_ptr<Subject> subject;
  try {
    server.ReportProgress(v1::STAGE_LOAD, arguments);
    subject = Load(implementation, server);
    work(*subject, answer);
  } catch (const Refusal& refusal) {
    answer.MergeFrom(refusal.answer);
  } catch (const std::bad_alloc&) {
    answer.MergeFrom(
        Refusal(v1::OUTCOME_OUT_OF_MEMORY, v1::STAGE_LOAD, "it ran out of memory").answer);
  }
  if (subject) {
    for (const std::string& adaptation : subject->Adaptations()) answer.add_adaptations(adaptation);
    for (const std::string& kernel : subject->Kernels()) answer.add_kernels(kernel);
  }
  server.Send(message);
  return answer.outcome() == v1::OUTCOME_UNSPECIFIED ? std::move(subject) : nullptr;
}

void Fit(const wire::FitRequest& request, ServerLink& server) {
  const wire::Implementation& implementation = request.implementation();
  const v1::Arguments& declared = implementation.declaration().arguments();
  Answer(implementation, declared, server, [&](Subject& subject, wire::Answer& answer) {
    server.ReportProgress(v1::STAGE_CONSTRUCT, declared);
    *answer.mutable_arguments() = subject.Fit();
  });
}

void Run(const wire::RunRequest& request, const Device& device, ServerLink& server) {
  v1::Arguments arguments;
  wire::Plan plan;
  const auto run = [&](Subject& subject, wire::Answer& answer) {
    if (request.purpose() == wire::PURPOSE_PLAN) {
      server.ReportProgress(v1::STAGE_CONSTRUCT, request.arguments());
      plan = subject.Plan(request.plan(), request.arguments());
      return;
    }
    arguments = *answer.mutable_arguments() = subject.Complete(request.arguments());
    if (request.purpose() != wire::PURPOSE_UNSPECIFIED || !request.skip().empty()) return;
    server.ReportProgress(v1::STAGE_CONSTRUCT, arguments);
    subject.Seed(battery::kSeed);
    device.Seed(battery::kSeed);
    const std::unique_ptr<Instance> instance = subject.Construct(arguments, {});
    server.ReportProgress(v1::STAGE_CALL, arguments);
    *answer.mutable_output() =
        ToRaw(AsDigested(device.Call(*instance, arguments, SharedInputs(arguments))));
  };
  if (const auto subject = Answer(request.implementation(), request.arguments(), server, run)) {
    Groups groups(request, device, server);
    if (request.purpose() == wire::PURPOSE_PLAN) {
      groups.Take("plan", wire::ProbeGroup::NEED_LATER_GROUPS,
                  [&] { *groups.report().mutable_plan() = plan; });
    } else if (request.purpose() == wire::PURPOSE_OBSERVE) {
      // The base is complete, and in the order of the side that led.
      ObservePlanned(*subject, request.arguments(), request, groups);
    } else {
      RunProbes(*subject, device, arguments, request, groups);
    }
  }
}

}  // namespace

void DoStep(const wire::StepRequest& request, ServerLink& server) {
  const Device device = request.gpu_use() == wire::GPU_USE_UNSPECIFIED ? Device() : Device::Gpu();
  std::optional<Device::Stay> stay;
  if (request.gpu_use() == wire::GPU_USE_EVERYTHING) stay.emplace(device);
  if (request.has_fit()) Fit(request.fit(), server);
  if (request.has_run()) Run(request.run(), device, server);
  if (request.has_scan()) {
    wire::ChildMessage message;
    *message.mutable_scanned() = Scan(request.scan(), server);
    server.Send(message);
  }
}

}  // namespace census
