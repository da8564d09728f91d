#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <ranges>
#include <string>

namespace census {

// First-in, first-out lanes. Their owners take turns, and so do each owner's lanes, so that neither
// a long lane nor many of them starve another. Not thread-safe.
template <typename Item>
class FairQueue {
 public:
  void Push(const std::string& owner, const std::string& lane, Item item) {
    owners_.Enter(owner).Enter(lane).push_back(std::move(item));
    ++depths_[lane];
    ++size_;
  }

  // As Push, but if the lanes of that name would exceed `capacity` together, this owner's gives up
  // its oldest item.
  std::optional<Item> PushBounded(const std::string& owner, const std::string& lane, Item item,
                                  size_t capacity) {
    Push(owner, lane, std::move(item));
    if (depths_[lane] <= capacity) return std::nullopt;
    return TakeFront(owner, lane);
  }

  // Requires !empty().
  Item Pop() {
    const std::string owner = owners_.Next();
    return TakeFront(owner, owners_.at(owner).Next());
  }

  void Erase(const std::string& lane) {
    for (const std::string& owner : owners_.turns()) {
      while (owners_.contains(owner) && owners_.at(owner).contains(lane)) TakeFront(owner, lane);
    }
  }

  bool empty() const { return size_ == 0; }
  size_t size() const { return size_; }
  // By the lanes' name.
  const std::map<std::string, size_t>& Depths() const { return depths_; }

 private:
  template <typename Part>
  class Rota {
   public:
    Part& Enter(const std::string& name) {
      const auto [part, is_new] = parts_.try_emplace(name);
      if (is_new) turns_.push_back(name);
      return part->second;
    }

    // Whose turn it is. That one goes to the back.
    std::string Next() {
      turns_.push_back(turns_.front());
      turns_.pop_front();
      return turns_.back();
    }

    void DropIfEmpty(const std::string& name) {
      if (!at(name).empty()) return;
      parts_.erase(name);
      // It has mostly just had its turn.
      turns_.erase(std::prev(std::ranges::find(std::views::reverse(turns_), name).base()));
    }

    Part& at(const std::string& name) { return parts_.at(name); }
    bool contains(const std::string& name) const { return parts_.contains(name); }
    bool empty() const { return parts_.empty(); }
    std::deque<std::string> turns() const { return turns_; }

   private:
    std::map<std::string, Part> parts_;
    std::deque<std::string> turns_;
  };

  Item TakeFront(const std::string& owner, const std::string& lane) {
    std::deque<Item>& items = owners_.at(owner).at(lane);
    Item item = std::move(items.front());
    items.pop_front();
    owners_.at(owner).DropIfEmpty(lane);
    owners_.DropIfEmpty(owner);
    if (--depths_[lane] == 0) depths_.erase(lane);
    --size_;
    return item;
  }

  Rota<Rota<std::deque<Item>>> owners_;
  std::map<std::string, size_t> depths_;
  size_t size_ = 0;
};

}  // namespace census
