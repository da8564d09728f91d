#include "server/core/alignment.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <vector>

#include <absl/strings/strip.h>

namespace census {
namespace {

bool IsWellFormed(const wire::Trace& trace) {
  for (int index = 0; const wire::Operation& operation : trace.operations()) {
    for (const wire::Operand& operand : operation.operands()) {
      if (operand.producer() < 0 || operand.producer() >= index) return false;
    }
    ++index;
  }
  return !trace.operations().empty() && trace.operations().rbegin()->name() == "return";
}

// All zeros, or all ones, turn up everywhere.
bool IsTelling(const wire::Moments& moments) {
  const double size = moments.root_mean_square();
  const bool is_trivial = (size == 0 || size == 1) && std::abs(moments.mean()) == size;
  return std::isfinite(size) &&
         (!is_trivial || moments.is_boolean() || moments.non_finite_share() > 0);
}

class Side {
 public:
  Side(const wire::Trace& trace, double tolerance)
      : trace_(trace), tolerance_(tolerance), values_(trace.operations_size()) {
    for (int index = 0; index < size(); ++index) {
      for (const wire::Moments& result : (*this)[index].results()) Add(index, result);
      // A part of a packed projection is a value of its own.
      for (const wire::Operand& operand : (*this)[index].operands()) {
        if (operand.has_moments()) Add(operand.producer(), operand.moments());
      }
    }
  }

  int size() const { return trace_.operations_size(); }
  const wire::Operation& operator[](int index) const { return trace_.operations(index); }

  // The first operation of this side that computes one of the other side's operation's values.
  std::optional<int> Counterpart(const Side& other, int index) const {
    std::optional<int> first;
    for (const wire::Moments* wanted : other.values_[index]) {
      const double margin = tolerance_ * wanted->root_mean_square();
      for (auto entry = by_size_.lower_bound(wanted->root_mean_square() - margin);
           entry != by_size_.end() && entry->first <= wanted->root_mean_square() + margin;
           ++entry) {
        const auto [candidate, moments] = entry->second;
        if (IsMultiple(*moments, *wanted, 1))
          first = std::min(first.value_or(candidate), candidate);
      }
    }
    return first;
  }

  std::optional<int> Culprit(const Side& other) const {
    enum class State : uint8_t { kUnused, kOpen, kExcused };
    std::vector<State> states(size(), State::kUnused);
    states.back() = State::kOpen;
    std::optional<int> first;
    for (int index = size() - 1; index >= 0; --index) {
      if (states[index] == State::kUnused) continue;
      const wire::Operation& operation = (*this)[index];
      if (other.Counterpart(*this, index)) states[index] = State::kExcused;
      if (states[index] == State::kOpen && operation.variable() && !operation.given())
        first = index;
      for (const wire::Operand& operand : operation.operands()) {
        states[operand.producer()] = std::max(states[operand.producer()], states[index]);
      }
    }
    return first ? std::optional(ScalingAfter(*first, other)) : std::nullopt;
  }

  bool AreClose(double a, double b, double scale) const {
    return std::abs(a - b) <= tolerance_ * scale;
  }

 private:
  void Add(int index, const wire::Moments& moments) {
    if (!IsTelling(moments)) return;
    values_[index].push_back(&moments);
    by_size_.emplace(moments.root_mean_square(), std::pair(index, &moments));
  }

  bool IsMultiple(const wire::Moments& a, const wire::Moments& b, double factor) const {
    return a.is_boolean() == b.is_boolean() && a.non_finite_share() == b.non_finite_share() &&
           AreClose(factor * a.mean(), b.mean(), b.root_mean_square()) &&
           AreClose(factor * a.mean_magnitude(), b.mean_magnitude(), b.root_mean_square());
  }

  // Scores that are right but for a factor are not to blame for the scaling that follows them.
  int ScalingAfter(int index, const Side& other) const {
    if ((*this)[index].scales() || values_[index].empty()) return index;
    const wire::Moments& own = *values_[index].front();
    const bool is_proportional = std::ranges::any_of(other.by_size_, [&](const auto& entry) {
      return IsMultiple(*entry.second.second, own, own.root_mean_square() / entry.first);
    });
    for (int next = index + 1, last = index; is_proportional && next < size(); ++next) {
      if (std::ranges::count((*this)[next].operands(), last, &wire::Operand::producer) == 0)
        continue;
      if ((*this)[next].scales()) return next;
      if ((*this)[next].name() != "clone") break;
      last = next;
    }
    return index;
  }

  const wire::Trace& trace_;
  double tolerance_;
  std::vector<std::vector<const wire::Moments*>> values_;
  std::multimap<double, std::pair<int, const wire::Moments*>> by_size_;
};

v1::Divergence At(std::string_view operation, const v1::Location& location) {
  v1::Divergence divergence;
  divergence.set_operation(absl::StripPrefix(absl::StripPrefix(operation, "_"), "safe_"));
  *divergence.mutable_location() = location;
  return divergence;
}

// For a side without a culprit: the last thing that it shares with the other's culprit, or else the
// place where it made its output.
v1::Divergence Opposite(const Side& side, const Side& other, std::optional<int> culprit) {
  for (const wire::Operand& operand : other[culprit.value_or(other.size() - 1)].operands()) {
    const std::optional<int> shared =
        culprit ? side.Counterpart(other, operand.producer()) : std::nullopt;
    if (shared && !side[*shared].given()) return At(side[*shared].name(), side[*shared].location());
  }
  const wire::Operation& end = side[side.size() - 1];
  return end.operands().empty() ? v1::Divergence() : At("", end.operands(0).arranged_at());
}

// If the same operation got the same values in another order, the operand that this holds for.
std::optional<int> RearrangedOperand(const Side& side, const wire::Operation& a,
                                     const wire::Operation& b) {
  if (a.name() != b.name() || a.operands_size() != b.operands_size()) return std::nullopt;
  std::optional<int> rearranged;
  for (int i = 0; i < a.operands_size(); ++i) {
    const wire::Operand& x = a.operands(i);
    const wire::Operand& y = b.operands(i);
    const double scale = x.moments().root_mean_square();
    if (!side.AreClose(scale, y.moments().root_mean_square(), scale)) return std::nullopt;
    const bool is_located = x.arranged_at().line() > 0 && y.arranged_at().line() > 0;
    if (!side.AreClose(x.ordered(), y.ordered(), 100 * scale) && is_located && !rearranged)
      rearranged = i;
  }
  return rearranged;
}

}  // namespace

std::pair<v1::Divergence, v1::Divergence> Align(const wire::Trace& a, const wire::Trace& b,
                                                double tolerance) {
  if (!IsWellFormed(a) || !IsWellFormed(b)) return {};
  const Side left(a, tolerance);
  const Side right(b, tolerance);
  const std::optional<int> in_a = left.Culprit(right);
  const std::optional<int> in_b = right.Culprit(left);
  if (in_a && in_b) {
    if (const std::optional<int> i = RearrangedOperand(left, left[*in_a], right[*in_b])) {
      return {At("view", left[*in_a].operands(*i).arranged_at()),
              At("view", right[*in_b].operands(*i).arranged_at())};
    }
  }
  return {in_a ? At(left[*in_a].name(), left[*in_a].location()) : Opposite(left, right, in_b),
          in_b ? At(right[*in_b].name(), right[*in_b].location()) : Opposite(right, left, in_a)};
}

}  // namespace census
