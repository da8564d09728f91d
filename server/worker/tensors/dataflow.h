// The graph of one call's operations. Arrays are followed by their storage, so views are no nodes,
// and writing in place, detaching and no_grad hide nothing.

#pragma once

#include <algorithm>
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
    std::vector<int64_t> shape;
  };

  struct Node {
    bool IsOneOf(std::initializer_list<std::string_view> names) const {
      return std::ranges::find(names, name) != names.end();
    }
    bool IsSum() const { return name == "add" || name == "sub"; }
    bool IsProduct() const { return name == "mul"; }
    bool IsCopy() const { return IsOneOf({"clone", "_to_copy"}); }
    bool IsMatrixProduct() const {
      return IsOneOf({"mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "dot"});
    }
    bool IsWeight() const { return from_parameter && !from_input; }
    // Whether it is the term that addmm and its kin add to their product.
    bool IsAddend(const Edge& edge) const {
      return IsOneOf({"addmm", "baddbmm", "addmv"}) && edge.argument == "self";
    }

    // Without "aten::" and the "_" of an in-place operation.
    std::string name;
    std::vector<Edge> operands;
    std::optional<int> parameter;
    bool from_input = false;
    bool from_parameter = false;
    bool is_pointwise = false;
    // What an addition multiplies its second operand by.
    double alpha = 1;
    // Its operand that is one constant number, if it has one.
    std::optional<double> number;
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
  // Its operations are the nodes, up to a limit.
  const wire::Trace& trace() const { return trace_; }
  // In all the results.
  int64_t value_count() const { return value_count_; }

 private:
  struct Written {
    int node;
    // Keeps the address from being reused.
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;
    // The latest lines that took views of it, oldest first.
    std::vector<v1::Location> viewed_at;
  };

  std::optional<double> ConstantNumber(const c10::IValue& value);
  void NoteNumber(std::string_view argument, const c10::IValue& value, Node& node);
  Written* Find(const at::Tensor& tensor);
  void Add(Node node, std::span<const at::Tensor> results, bool scales = false);
  void AddToTrace(const Node& node, std::span<const at::Tensor> results, bool scales);

  std::function<v1::Location()> here_;
  std::vector<Node> nodes_;
  std::map<const c10::StorageImpl*, Written> written_;
  wire::Trace trace_;
  int64_t value_count_ = 0;
};

}  // namespace census
