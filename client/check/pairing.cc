#include "client/check/pairing.h"

#include <algorithm>
#include <map>

#include <absl/functional/function_ref.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "client/project/outline.h"

namespace census::client {
namespace {

const std::string& Path(const v1::Found& found) { return found.declaration().path(); }
const std::string& Symbol(const v1::Found& found) { return found.declaration().symbol(); }

// Without its own name, and without what any two classes have in common.
Words LinesOf(const v1::Found& found) {
  Words lines;
  const std::string text = absl::StrReplaceAll(found.definition(), {{Symbol(found), ""}});
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    line = absl::StripAsciiWhitespace(line);
    if (!line.empty() && !line.starts_with("class") && !line.starts_with("super(") &&
        !line.starts_with("def forward") && !line.starts_with('#'))
      lines.emplace(line);
  }
  return lines;
}

// From 0 to 1.
double Likeness(const v1::Found& a, const v1::Found& b) {
  if (a.code_sha() == b.code_sha()) return 1;
  const Words first = LinesOf(a);
  const Words second = LinesOf(b);
  const auto shared =
      std::ranges::count_if(first, [&](const std::string& line) { return second.contains(line); });
  return 2 * static_cast<double>(shared) / static_cast<double>(first.size() + second.size() + 1);
}

class Pairing {
 public:
  Pairing(std::vector<v1::Found> before, std::vector<v1::Found> after) {
    std::map<std::pair<std::string, std::string>, size_t> places;
    for (v1::Found& found : before) {
      places[{Path(found), Symbol(found)}] = pairs_.size();
      pairs_.push_back({.before = std::move(found)});
    }
    for (v1::Found& found : after) {
      if (const auto place = places.find({Path(found), Symbol(found)}); place != places.end()) {
        pairs_[place->second].after = std::move(found);
      } else {
        added_.push_back(std::move(found));
      }
    }
  }

  std::vector<Pair> Run(const std::vector<v1::Found>& shared) && {
    constexpr double kAlike = 0.5;
    const auto is_namesake = [](const Pair& pair, const v1::Found& other) {
      return pair.before && Symbol(*pair.before) == Symbol(other);
    };
    Match(added_, 0, is_namesake);
    for (std::vector<v1::Found> copy = shared; Match(copy, 0, is_namesake);) copy = shared;
    Match(added_, kAlike, [](const Pair& pair, const v1::Found& other) {
      return pair.before && pair.before->form() == other.form();
    });
    MarkHelpers();
    // Renamed and rewritten at once, but nothing else in its file can be it.
    Match(added_, 0, [&](const Pair& pair, const v1::Found& other) {
      const auto is_beside = [&](const v1::Found& found) {
        return Path(found) == Path(other) && found.form() == other.form();
      };
      return pair.before && !pair.was_helper && is_beside(*pair.before) &&
             std::ranges::count_if(added_, is_beside) == 1;
    });
    for (v1::Found& found : added_) pairs_.push_back({.after = std::move(found)});
    return std::move(pairs_);
  }

 private:
  // Moves those of `others` that find a pair without a successor into it, the most alike first.
  // Returns whether any did.
  bool Match(std::vector<v1::Found>& others, double least,
             absl::FunctionRef<bool(const Pair&, const v1::Found&)> may_match) {
    std::multimap<double, std::pair<Pair*, size_t>, std::greater<>> options;
    for (Pair& pair : pairs_) {
      if (!pair.before || pair.after) continue;
      const v1::Found& gone = *pair.before;
      for (size_t i = 0; i < others.size(); ++i) {
        if (may_match(pair, others[i]))
          options.emplace(Likeness(gone, others[i]), std::pair(&pair, i));
      }
    }
    std::set<size_t, std::greater<>> taken;
    for (const auto& [likeness, option] : options) {
      if (likeness >= least && !option.first->after && taken.insert(option.second).second)
        option.first->after = others[option.second];
    }
    for (const size_t i : taken) others.erase(others.begin() + static_cast<ptrdiff_t>(i));
    return !taken.empty();
  }

  void MarkHelpers() {
    for (bool grew = true; std::exchange(grew, false);) {
      for (Pair& pair : pairs_) {
        if (!pair.before || pair.after || pair.was_helper) continue;
        const v1::Found& gone = *pair.before;
        const auto used_it = [&](const Pair& other) {
          return other.before && (other.after || other.was_helper) &&
                 std::ranges::count(other.before->paths(), Path(gone)) > 0 &&
                 WordsOf(other.before->definition()).contains(Symbol(gone));
        };
        pair.was_helper = Symbol(gone).starts_with('_') || std::ranges::any_of(pairs_, used_it);
        grew |= pair.was_helper;
      }
    }
  }

  std::vector<Pair> pairs_;
  std::vector<v1::Found> added_;
};

}  // namespace

std::vector<Pair> PairUp(std::vector<v1::Found> before, std::vector<v1::Found> after,
                         const std::vector<v1::Found>& shared) {
  return Pairing(std::move(before), std::move(after)).Run(shared);
}

}  // namespace census::client
