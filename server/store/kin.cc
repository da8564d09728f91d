#include "server/store/kin.h"

#include <algorithm>

#include "server/core/arguments.h"
#include "server/core/result.h"
#include "server/store/membership.h"

namespace census {
namespace {

std::string DeclaredIdentity(v1::Arguments arguments) {
  for (auto* list : {arguments.mutable_init(), arguments.mutable_call()}) {
    const auto chosen = std::ranges::remove_if(
        *list, [](const v1::Argument& one) { return one.origin() != v1::ORIGIN_DECLARED; });
    list->erase(chosen.begin(), chosen.end());
  }
  return ArgumentsIdentity(arguments);
}

bool HaveLikeArguments(const v1::Member& a, const v1::Member& b) {
  return ArgumentsIdentity(a.arguments()) == ArgumentsIdentity(b.arguments()) ||
         DeclaredIdentity(a.arguments()) == DeclaredIdentity(b.arguments());
}

// A variant may be a forgery, and what is decided of it says nothing of others' results.
bool IsVariant(const v1::Member& member) { return member.id() != MemberId(member); }

bool WasHeldBy(Transaction& sql, const v1::Member& member, const v1::Source& source) {
  return sql.Execute("SELECT 1 FROM sources WHERE key = ? AND member = ? LIMIT 1",
                     SourceKey(member.census(), member.battery(), source), member.id());
}

}  // namespace

std::vector<v1::Member> CorrectedKin(Transaction& sql, const v1::Member& member,
                                     const v1::Source& source) {
  std::vector<v1::Member> kin;
  for (Rows rows = sql.Query("SELECT result FROM members WHERE code_sha = ? AND census = ? "
                             "AND EXISTS (SELECT 1 FROM corrections WHERE member = members.id)",
                             member.code_sha(), member.census());
       rows.Next();) {
    kin.push_back(rows.Parse<wire::Result>(0).member());
  }
  std::erase_if(kin, [&](const v1::Member& other) {
    if (other.id() == member.id()) return false;
    if (IsVariant(other) && !WasHeldBy(sql, other, source)) return true;
    return !HaveLikeArguments(other, member);
  });
  return kin;
}

std::vector<wire::Result> PresentKin(Transaction& sql, const v1::Member& member) {
  std::vector<wire::Result> kin;
  for (Rows rows =
           sql.Query("SELECT result FROM members WHERE code_sha = ? AND census = ? AND present = 1",
                     member.code_sha(), member.census());
       rows.Next();) {
    auto other = rows.Parse<wire::Result>(0);
    if (other.member().id() == member.id() ||
        (!IsVariant(member) && HaveLikeArguments(other.member(), member))) {
      kin.push_back(std::move(other));
    }
  }
  return kin;
}

}  // namespace census
