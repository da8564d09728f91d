#include "client/check/old_code.h"

#include <absl/strings/str_cat.h>

#include "client/errors.h"

namespace census::client {
namespace {

// The lock's last commit has the code, unless the two were committed apart.
constexpr size_t kLockCommits = 3;
constexpr size_t kSourceCommits = 10;

std::optional<Candidate> OnServer(Session& session, const Locked& locked) {
  v1::ListMembersRequest query;
  query.set_code_sha(locked.code_sha);
  query.set_include_absent(true);
  const auto list = session.connection().Call<v1::ListMembersResponse>(query);
  for (const v1::Member& member : list.members()) {
    // The same code may be there with other arguments.
    if (ArgumentsText(member.arguments()) != locked.arguments) continue;
    Candidate stored;
    stored.message.set_member_id(member.id());
    return stored;
  }
  return std::nullopt;
}

}  // namespace

OldCode::OldCode(const Config& config, std::filesystem::path lock_file, const std::string& base)
    : config_(config),
      lock_file_(std::move(lock_file)),
      git_(config.root),
      base_(base.empty() ? "" : git_.Resolve(base)) {
  if (!base.empty() && base_.empty()) {
    throw BadInput(absl::StrCat("--base: git has no commit '", base,
                                "' here. In a shallow clone, fetch it first"));
  }
}

std::optional<Candidate> OldCode::Find(Session& session, const Locked& locked,
                                       const v1::Declaration& declaration) {
  if (locked.code_sha.empty()) return std::nullopt;
  const absl::MutexLock lock(mutex_);
  std::optional<Candidate> found;
  std::set<std::string> tried = {""};
  const auto look_at = [&](const std::vector<std::string>& commits) {
    for (const std::string& commit : commits) {
      if (!found && tried.insert(commit).second)
        found = At(session, commit, locked, declaration, locked.code_sha);
    }
  };
  if (git_.top()) {
    look_at({base_, git_.Commit()});
    if (!found) look_at(git_.CommitsChanging(lock_file_, kLockCommits));
    if (!found)
      look_at(git_.CommitsChanging(config_.root / locked.identity.path(), kSourceCommits));
  }
  return found ? found : OnServer(session, locked);
}

std::optional<Candidate> OldCode::FindAny(Session& session, const Locked& locked,
                                          const v1::Declaration& declaration) {
  const absl::MutexLock lock(mutex_);
  const std::string commit = base_.empty() ? git_.Commit() : base_;
  return commit.empty() ? std::nullopt : At(session, commit, locked, declaration, "");
}

std::optional<Candidate> OldCode::At(Session& session, const std::string& commit,
                                     const Locked& locked, v1::Declaration declaration,
                                     const std::string& code_sha) {
  const SourceTree& tree = trees_.try_emplace(commit, config_, git_, commit).first->second;
  declaration.set_path(locked.identity.path());
  declaration.set_symbol(locked.identity.symbol());
  const v1::FindImplementationsResponse found =
      tree.Find(session, {.paths = {declaration.path()}, .declarations = {declaration}});
  if (found.implementations().empty() ||
      (!code_sha.empty() && found.implementations(0).code_sha() != code_sha)) {
    return std::nullopt;
  }
  return tree.CandidateFor(declaration);
}

}  // namespace census::client
