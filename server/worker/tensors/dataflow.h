// The graph of one call's operations. Arrays are followed by their storage, so views are no nodes,
// and writing in place, detaching and no_grad hide nothing.

#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <ATen/core/TensorBody.h>

#include "server/core/messages.h"
#include "server/worker/tensors/interceptor.h"

namespace census {

class Dataflow final : public Observer {
 public:
  struct Edge {
    int node;
    // The argument's name in the operation's schema.
    std::string argument;
    // The view that was read. Its values may have changed since.
    at::Tensor view;
    // That view is only a part of what the node wrote.
    bool is_part = false;
  };

  struct Node {
    // Without "aten::" and the "_" of an in-place operation.
    std::string name;
    std::vector<Edge> operands;
    std::optional<int> parameter;
    bool from_input = false;
    bool from_parameter = false;
    bool is_pointwise = false;
    // What an addition multiplies its second operand by.
    double alpha = 1;
    wire::Moments moments;
  };

  // With `here`, it also keeps a trace.
  Dataflow(std::span<const at::Tensor> inputs, std::span<const at::Tensor> parameters,
           std::function<v1::Location()> here = nullptr);

  void Saw(const DispatchedOp& op) override;

  // Adds the last node, whose operands are those outputs that some node wrote.
  void Return(std::span<const at::Tensor> outputs);

  // Operands come before the nodes that read them.
  const std::vector<Node>& nodes() const { return nodes_; }
  const wire::Trace& trace() const { return trace_; }

 private:
  struct Written {
    int node;
    // Keeps the address from being reused.
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;
    // The latest lines that took views of it, oldest first.
    std::vector<v1::Location> viewed_at;
  };

  Written* Find(const at::Tensor& tensor);
  void Add(Node node, std::span<const at::Tensor> results, bool scales = false);
  void AddToTrace(const Node& node, std::span<const at::Tensor> results, bool scales);

  std::function<v1::Location()> here_;
  std::vector<Node> nodes_;
  std::map<const c10::StorageImpl*, Written> written_;
  wire::Trace trace_;
};

}  // namespace census
