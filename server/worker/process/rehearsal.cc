#include "server/worker/process/rehearsal.h"

#include "server/worker/process/interpreter.h"
#include "server/worker/process/step.h"

namespace census {
namespace {

// With the operations that most implementations use.
constexpr std::string_view kSource = R"py(
import torch
import torch.nn.functional as F
from torch import nn

class Block(nn.Module):
    def __init__(self, dim, heads=8, dropout=0.0):
        super().__init__()
        self.heads, self.gain = heads, nn.Parameter(torch.ones(dim))
        self.norm, self.qkv = nn.LayerNorm(dim), nn.Linear(dim, 3 * dim)
        self.out = nn.Sequential(nn.Linear(dim, dim), nn.GELU(), nn.Dropout(dropout))

    def forward(self, x, mask=None):
        q, k, v = self.qkv(self.norm(x)).reshape(*x.shape[:2], 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        scores = q @ k.transpose(-2, -1) / 2
        if mask is not None:
            scores = scores.masked_fill(~mask, -1e9)
        mixed = torch.einsum("bhij,bhjd->bhid", scores.softmax(-1), v)
        mixed = mixed + F.scaled_dot_product_attention(q, k, v, is_causal=True)
        y = self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.gain * y * torch.rsqrt(y.pow(2).mean(-1, keepdim=True) + 1e-6)
)py";

// Stands in for the server, and keeps what the next step needs.
struct StandInServer final : ServerLink {
  std::string ReadFile(const std::string& /*sha256*/) override { return std::string(kSource); }

  void Send(const wire::ChildMessage& message) override {
    if (message.has_found()) implementation = message.found();
    if (message.has_answer()) answer = message.answer();
  }

  wire::Implementation implementation;
  wire::Answer answer;
};

}  // namespace

absl::Status Rehearse() {
  StandInServer server;
  try {
    KeepingState([&] {
      wire::StepRequest request;
      request.mutable_scan()->add_names("Block");
      request.mutable_scan()->add_repositories()->add_files()->set_path("rehearsal.py");
      DoStep(request, server);
      *request.mutable_fit()->mutable_implementation() = server.implementation;
      DoStep(request, server);
      *request.mutable_run()->mutable_implementation() = server.implementation;
      *request.mutable_run()->mutable_arguments() = server.answer.arguments();
      DoStep(request, server);
    });
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
  if (server.answer.has_output()) return absl::OkStatus();
  return absl::InternalError("its own attention block doesn't run: " +
                             server.answer.failure().message());
}

}  // namespace census
