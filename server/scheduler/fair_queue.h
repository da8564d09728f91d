#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>

namespace census {

// First-in, first-out lanes that take turns, so that a long one starves no other. Not thread-safe.
template <typename Item>
class FairQueue {
 public:
  void Push(const std::string& lane, Item item) {
    auto& items = lanes_[lane];
    if (items.empty()) turns_.push_back(lane);
    items.push_back(std::move(item));
    ++size_;
  }

  // As Push, but a lane that would exceed `capacity` gives up its oldest item.
  std::optional<Item> PushBounded(const std::string& lane, Item item, size_t capacity) {
    Push(lane, std::move(item));
    auto& items = lanes_[lane];
    if (items.size() <= capacity) return std::nullopt;
    return TakeFront(items);
  }

  // Requires !empty().
  Item Pop() {
    const auto lane = lanes_.find(turns_.front());
    turns_.pop_front();
    Item item = TakeFront(lane->second);
    if (lane->second.empty()) {
      lanes_.erase(lane);
    } else {
      turns_.push_back(lane->first);
    }
    return item;
  }

  void Erase(const std::string& lane) {
    const auto erased = lanes_.extract(lane);
    if (erased.empty()) return;
    size_ -= erased.mapped().size();
    std::erase(turns_, lane);
  }

  bool empty() const { return size_ == 0; }
  size_t size() const { return size_; }

  std::map<std::string, size_t> Depths() const {
    std::map<std::string, size_t> depths;
    for (const auto& [lane, items] : lanes_) depths[lane] = items.size();
    return depths;
  }

 private:
  Item TakeFront(std::deque<Item>& items) {
    Item item = std::move(items.front());
    items.pop_front();
    --size_;
    return item;
  }

  std::map<std::string, std::deque<Item>> lanes_;
  std::deque<std::string> turns_;
  size_t size_ = 0;
};

}  // namespace census
