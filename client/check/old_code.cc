#include "client/check/old_code.h"

#include <cstdlib>
#include <fstream>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>

#include "client/errors.h"
#include "client/project/config.h"
#include "client/project/config_text.h"
#include "client/project/source_files.h"
#include "client/project/text_file.h"

namespace census::client {

namespace fs = std::filesystem;

OldCode::OldCode(const Options& options, const fs::path& root, std::string base)
    : options_(options), root_(root), base_(std::move(base)), git_(root) {
  if (!base_.empty() && !git_.Knows(base_)) {
    throw BadInput(absl::StrCat("--base: git has no commit '", base_,
                                "' here. In a shallow clone, fetch it first"));
  }
}

std::optional<OldCode::Found> OldCode::DiffAgainst(Session& session, const Locked& before,
                                                   const Candidate& now) const {
  const auto from_git = [&](const std::string& revision) {
    std::optional<Found> found =
        git_.Knows(revision) ? FromGit(session, revision, before, now) : std::nullopt;
    // It may be a harmless refactoring of the locked code, but not one of the present code.
    const bool tells =
        found && (found->diff.a().code_sha() == before.code_sha || found->diff.has_difference());
    return tells ? found : std::nullopt;
  };
  std::optional<Found> found = base_.empty() ? std::nullopt : from_git(base_);
  if (!found) found = FromServer(session, before, now);
  return found ? found : from_git("HEAD");
}

std::optional<OldCode::Found> OldCode::FromServer(Session& session, const Locked& before,
                                                  const Candidate& now) const {
  if (before.code_sha.empty()) return std::nullopt;
  v1::ListMembersRequest query;
  query.set_code_sha(before.code_sha);
  query.set_include_absent(true);
  auto list = session.connection().Call<v1::ListMembersResponse>(query);
  for (v1::Member& member : *list.mutable_members()) {
    // The same code may be there with other arguments.
    member.add_sources();
    if (LockedOf(member, {}).arguments != before.arguments) continue;
    Candidate stored;
    stored.message.set_member_id(member.id());
    v1::GetMemberRequest request;
    request.set_id(member.id());
    return Found{.diff = RunDiff(session, options_, stored, now),
                 .text = session.connection().Call<v1::GetMemberResponse>(request).definition()};
  }
  return std::nullopt;
}

std::optional<OldCode::Found> OldCode::FromGit(Session& session, const std::string& revision,
                                               const Locked& before, const Candidate& now) const {
  std::string temporary = fs::temp_directory_path() / "census-base-XXXXXX";
  if (mkdtemp(temporary.data()) == nullptr) throw BadInput("cannot create " + temporary);
  const absl::Cleanup remove = [&] {
    std::error_code ignored;
    fs::remove_all(temporary, ignored);
  };
  // Imports may go by the root's name.
  const fs::path copy = fs::canonical(temporary) / root_.filename();
  git_.Export(revision, root_, copy,
              [&](const fs::path& path) { return IsSource(path) || path == before.path; });
  if (!fs::is_regular_file(copy / before.path)) return std::nullopt;

  v1::Declaration declaration = now.message.repository().declarations(0);
  declaration.set_path(before.path);
  declaration.set_symbol(before.symbol);
  std::ofstream(copy / kConfigName) << "[[implementation]]\nsymbol = " << TomlString(before.symbol)
                                    << "\npath = " << TomlString(before.path) << "\n";
  Candidate old = CandidateIn(Collect({.paths = {copy}}), declaration);
  // The copy won't last, so its places are shown under the real root.
  old.bundle.roots = {root_};
  try {
    return Found{.diff = RunDiff(session, options_, old, now),
                 .text = IsSource(before.path) ? ReadBytes(copy / before.path) : ""};
  } catch (const NotFound&) {
    return std::nullopt;
  }
}

}  // namespace census::client
