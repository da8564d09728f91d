#include "server/api/validation.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "proto/support/sha256.h"
#include "proto/support/words.h"
#include "server/core/arguments.h"
#include "server/core/limits.h"
#include "server/core/status_macros.h"
#include "utf8_validity.h"

namespace census {
namespace {

constexpr int kFormerRefs = 8;
constexpr int kAliases = 100;

absl::Status Invalid(std::string_view field, std::string_view value, std::string_view problem) {
  std::string_view start = value.substr(0, limits::kNameBytes);
  start = start.substr(0, utf8_range::SpanStructurallyValid(start));
  return absl::InvalidArgumentError(
      absl::StrCat(field, " '", Printable(start), start == value ? "' " : "…' ", problem));
}

absl::Status ValidateText(std::string_view field, std::string_view text,
                          size_t limit = limits::kNameBytes) {
  if (text.size() > limit) {
    return Invalid(field, text, absl::StrCat("is longer than ", limit, " bytes"));
  }
  if (!IsPlainText(text)) {
    return Invalid(field, text, "has a control character");
  }
  return absl::OkStatus();
}

absl::Status ValidateCount(std::string_view what, int count, int limit) {
  if (count <= limit) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("a request may hold ", limit, " ", what, ", not ", count));
}

absl::Status ValidateAlias(const v1::Alias& alias) {
  RETURN_IF_ERROR(ValidateName("the alias", alias.pattern()));
  const auto is_allowed = [](char c) {
    return !absl::ascii_isascii(c) || absl::ascii_isalnum(c) || c == '_' || c == '*';
  };
  if (!std::ranges::all_of(alias.pattern(), is_allowed))
    return Invalid("the alias", alias.pattern(), "may hold only letters, digits, '_' and '*'");
  return ValidateName("the alias's census", alias.census());
}

absl::Status ValidatePath(std::string_view path) {
  RETURN_IF_ERROR(ValidateText("the path", path, limits::kPathBytes));
  for (const std::string_view part : absl::StrSplit(path, '/')) {
    if (part.empty() || part == "." || part == "..") {
      return Invalid("the path", path, "must be relative, with no empty, '.' or '..' part");
    }
  }
  return absl::OkStatus();
}

absl::Status ValidatePaper(const v1::Paper& paper) {
  if (paper.id().empty() && !paper.title().empty()) {
    return Invalid("the paper", paper.title(), "needs an id");
  }
  RETURN_IF_ERROR(ValidateText("the paper's id", paper.id()));
  return ValidateText("the paper's title", paper.title(), limits::kPathBytes);
}

absl::Status ValidateDeclaration(const v1::Declaration& declaration,
                                 const std::set<std::string_view>& paths) {
  RETURN_IF_ERROR(ValidateName("the symbol", declaration.symbol()));
  RETURN_IF_ERROR(ValidateText("the census", declaration.census()));
  RETURN_IF_ERROR(ValidateText("the label", declaration.label()));
  RETURN_IF_ERROR(ValidateText("the licence", declaration.licence()));
  RETURN_IF_ERROR(ValidatePaper(declaration.paper()));
  if (!declaration.path().empty() && !paths.contains(declaration.path())) {
    return Invalid("the declared path", declaration.path(), "is not among the repository's files");
  }
  if (declaration.arguments().ByteSizeLong() > limits::kReplyTextBytes / 2) {
    return Invalid("the declaration of", declaration.symbol(),
                   absl::StrCat("has over ", limits::kReplyTextBytes / 2, " bytes of arguments"));
  }
  if (const absl::Status status =
          ValidateArguments(declaration.arguments(), !declaration.skip_fit());
      !status.ok()) {
    return Invalid("the declaration of", declaration.symbol(),
                   absl::StrCat("is invalid: ", status.message()));
  }
  return absl::OkStatus();
}

absl::Status ValidateRepository(const v1::Repository& repository) {
  RETURN_IF_ERROR(ValidateName("the repository's name", repository.name()));
  RETURN_IF_ERROR(ValidateText("the ref", repository.ref()));
  RETURN_IF_ERROR(ValidateText("the commit", repository.commit()));
  RETURN_IF_ERROR(ValidateText("the identity", repository.identity()));
  if (!v1::Coverage_IsValid(repository.coverage()))
    return absl::InvalidArgumentError("the coverage is unknown");
  RETURN_IF_ERROR(ValidateCount("former refs", repository.former_refs_size(), kFormerRefs));
  for (const std::string& ref : repository.former_refs())
    RETURN_IF_ERROR(ValidateText("the former ref", ref));
  if (!repository.folder().empty()) RETURN_IF_ERROR(ValidatePath(repository.folder()));
  RETURN_IF_ERROR(
      ValidateCount("unseen paths", repository.unseen_paths_size(), limits::kFilesPerSubmission));
  for (const std::string& path : repository.unseen_paths()) RETURN_IF_ERROR(ValidatePath(path));
  RETURN_IF_ERROR(ValidateText("the licence", repository.licence()));
  RETURN_IF_ERROR(ValidatePaper(repository.paper()));
  RETURN_IF_ERROR(ValidateCount("files", repository.files_size(), limits::kFilesPerSubmission));
  RETURN_IF_ERROR(
      ValidateCount("declarations", repository.declarations_size(), limits::kJobsPerSubmission));
  std::set<std::string_view> paths;
  for (const v1::File& file : repository.files()) {
    RETURN_IF_ERROR(ValidatePath(file.path()));
    RETURN_IF_ERROR(ValidateSha256(file.sha256()));
    if (!paths.insert(file.path()).second)
      return Invalid("the path", file.path(), "is given twice");
  }
  for (const v1::Declaration& declaration : repository.declarations()) {
    RETURN_IF_ERROR(ValidateDeclaration(declaration, paths));
  }
  return absl::OkStatus();
}

absl::Status ValidateTimeout(const google::protobuf::Duration& given) {
  const absl::Duration timeout = absl::Seconds(given.seconds()) + absl::Nanoseconds(given.nanos());
  if (timeout > absl::ZeroDuration() && timeout <= kMaxTimeout) return absl::OkStatus();
  return Invalid("the timeout", absl::FormatDuration(timeout),
                 absl::StrCat("must be above 0, and at most ", absl::FormatDuration(kMaxTimeout)));
}

absl::Status ValidateCandidate(const v1::Repository& repository) {
  if (repository.declarations_size() != 1 || repository.declarations(0).path().empty()) {
    return absl::InvalidArgumentError("the repository needs exactly one declaration, with a path");
  }
  return ValidateRepository(repository);
}

absl::Status ValidateRecord(const v1::Record& record) {
  if (record.observations().empty()) return absl::InvalidArgumentError("the record has no probe");
  for (const v1::Observation& observation : record.observations()) {
    if (!v1::Precision_IsValid(observation.probe().precision()) ||
        !v1::Inputs_IsValid(observation.probe().inputs()))
      return Invalid("the probe", observation.probe().name(), "is from a newer release");
  }
  RETURN_IF_ERROR(ValidateArguments(record.fitted()));
  return ValidateArguments(record.base());
}

// Unlike a name, it may have several lines.
absl::Status ValidateProse(std::string_view field, std::string_view text) {
  if (absl::StripAsciiWhitespace(text).empty())
    return absl::InvalidArgumentError(absl::StrCat(field, " is empty"));
  const auto starts_character = [](char byte) { return (static_cast<uint8_t>(byte) >> 6U) != 2; };
  if (const auto count = std::ranges::count_if(text, starts_character);
      count > limits::kTextCharacters) {
    return absl::InvalidArgumentError(
        absl::StrCat(field, " has ", count, " characters, and may have ", limits::kTextCharacters));
  }
  if (IsPlainText(absl::StrReplaceAll(text, {{"\n", " "}, {"\t", " "}}))) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(field, " has a control character"));
}

absl::Status ValidateRemedy(const v1::Remedy& remedy) {
  RETURN_IF_ERROR(ValidatePaper(remedy.paper_change().paper()));
  RETURN_IF_ERROR(ValidateText("the repository", remedy.paper_change().repository()));
  const v1::Arguments& arguments = remedy.rerun().arguments();
  if (remedy.has_rerun() && arguments.init().empty() && arguments.call().empty()) {
    return absl::InvalidArgumentError("a rerun needs at least one other argument");
  }
  if (arguments.ByteSizeLong() > limits::kExpressionBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("the arguments are longer than ", limits::kExpressionBytes, " bytes"));
  }
  return ValidateArguments(arguments);
}

}  // namespace

absl::Status ValidateName(std::string_view field, std::string_view name) {
  return name.empty() ? Invalid(field, name, "is empty") : ValidateText(field, name);
}

absl::Status ValidateToken(const v1::Token& token) {
  constexpr size_t kLongest = 64;
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("._-@", c);
  };
  if (token.name().empty() || token.name().size() > kLongest ||
      !std::ranges::all_of(token.name(), is_plain)) {
    return absl::InvalidArgumentError(absl::StrCat("a token's name has 1 to ", kLongest,
                                                   " letters, digits, '.', '_', '-' or '@'"));
  }
  if (token.role() == v1::ROLE_UNSPECIFIED || !v1::Role_IsValid(token.role()))
    return absl::InvalidArgumentError("the role must be READ, SUBMIT or ADMIN");
  if (token.requests_per_minute() < 0 || token.max_queued_jobs() < 0 || token.max_stored_mib() < 0)
    return absl::InvalidArgumentError("a quota is negative");
  return absl::OkStatus();
}

absl::Status ValidateSha256(std::string_view sha256) {
  if (IsSha256(sha256)) return absl::OkStatus();
  return Invalid("the hash", sha256, "is not 64 lower-case hex digits");
}

absl::Status ValidateDiff(const v1::DiffRequest& request) {
  if (request.b().has_record()) return absl::InvalidArgumentError("only A can be a record");
  if (request.a().has_record()) RETURN_IF_ERROR(ValidateRecord(request.a().record()));
  if (std::isnan(request.tolerance()) || request.tolerance() < 0 || request.tolerance() >= 1)
    return absl::InvalidArgumentError("the tolerance must be at least 0, and below 1");
  for (const v1::DiffSide* side : {&request.a(), &request.b()}) {
    if (side->kind_case() == v1::DiffSide::KIND_NOT_SET) {
      return absl::InvalidArgumentError(
          "each side needs a member's id, a reference or a repository");
    }
    if (side->has_repository()) RETURN_IF_ERROR(ValidateCandidate(side->repository()));
  }
  return request.has_timeout() ? ValidateTimeout(request.timeout()) : absl::OkStatus();
}

absl::Status ValidateMakeRecord(const v1::MakeRecordRequest& request) {
  RETURN_IF_ERROR(ValidateCandidate(request.repository()));
  return request.has_timeout() ? ValidateTimeout(request.timeout()) : absl::OkStatus();
}

absl::Status ValidateMatch(const v1::MatchRequest& request) {
  RETURN_IF_ERROR(ValidateCandidate(request.repository()));
  return request.has_timeout() ? ValidateTimeout(request.timeout()) : absl::OkStatus();
}

absl::Status ValidateImport(const v1::ImportPapersRequest& request) {
  for (const v1::Paper& paper : request.papers()) {
    RETURN_IF_ERROR(ValidateName("the paper's id", paper.id()));
    RETURN_IF_ERROR(ValidatePaper(paper));
    RETURN_IF_ERROR(ValidateText("the origin", paper.origin()));
    if (paper.title().empty() || paper.origin().empty())
      return Invalid("the paper", paper.id(), "needs a title and its origin");
  }
  return absl::OkStatus();
}

absl::Status ValidateCorrection(const v1::CreateCorrectionRequest& request) {
  const v1::Correction& correction = request.correction();
  RETURN_IF_ERROR(ValidateText("the request id", request.request_id()));
  RETURN_IF_ERROR(ValidateText("the reporter", correction.reporter()));
  RETURN_IF_ERROR(ValidateProse("the report", correction.text()));
  if (correction.member_id().empty()) {
    if (correction.census().empty())
      return absl::InvalidArgumentError("a report needs a census or a member");
    if (correction.proposal().kind_case() != v1::Remedy::KIND_NOT_SET)
      return absl::InvalidArgumentError("a proposed change needs a member");
  }
  return ValidateRemedy(correction.proposal());
}

absl::Status ValidateDecision(const v1::DecideCorrectionRequest& request) {
  if (request.state() != v1::CORRECTION_STATE_ACCEPTED &&
      request.state() != v1::CORRECTION_STATE_REJECTED) {
    return absl::InvalidArgumentError("the state must be ACCEPTED or REJECTED");
  }
  if (request.state() == v1::CORRECTION_STATE_REJECTED && request.has_remedy()) {
    return absl::InvalidArgumentError("a rejection has no remedy");
  }
  RETURN_IF_ERROR(ValidateProse("the reason", request.reason()));
  return ValidateRemedy(request.remedy());
}

absl::Status ValidateSubmit(const v1::SubmitRequest& request) {
  RETURN_IF_ERROR(ValidateText("the request id", request.request_id()));
  RETURN_IF_ERROR(ValidateCount("names", request.names_size(), limits::kNamesPerSubmission));
  for (const std::string& name : request.names()) RETURN_IF_ERROR(ValidateName("the name", name));
  RETURN_IF_ERROR(ValidateCount("aliases", request.aliases_size(), kAliases));
  for (const v1::Alias& alias : request.aliases()) RETURN_IF_ERROR(ValidateAlias(alias));
  if (request.has_timeout()) RETURN_IF_ERROR(ValidateTimeout(request.timeout()));

  if (!v1::Device_IsValid(request.device()))
    return absl::InvalidArgumentError("the device is unknown");

  int files = 0;
  bool asks = request.all() || !request.names().empty() || !request.aliases().empty();
  std::set<std::pair<std::string_view, std::string_view>> repositories;
  for (const v1::Repository& repository : request.repositories()) {
    RETURN_IF_ERROR(ValidateRepository(repository));
    if (!repositories.emplace(repository.name(), repository.ref()).second) {
      return Invalid("the repository", repository.name(), "is given twice");
    }
    files += repository.files_size();
    asks |= !repository.declarations().empty();
  }
  const auto retires = [](const v1::Repository& repository) {
    return repository.coverage() >= v1::COVERAGE_FOLDER;
  };
  if (files == 0 && std::ranges::any_of(request.repositories(), retires)) return absl::OkStatus();
  if (files == 0 || files > limits::kFilesPerSubmission) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a submission holds 1 to ", limits::kFilesPerSubmission, " files, not ", files));
  }
  if (!asks)
    return absl::InvalidArgumentError("a submission needs names, aliases, all, or a declaration");
  return absl::OkStatus();
}

}  // namespace census
