#include "client/project/credentials.h"

#include <re2/re2.h>

#include <algorithm>

#include <absl/strings/ascii.h>

namespace census::client {
namespace {

// In forms that their issuers document, whatever they are called here.
bool HasKnownForm(std::string_view text) {
  static const RE2 kForms(
      R"(PRIVATE KEY-----|://[^\s/:@]*:[^\s/@]+@|\b(Bearer|Basic) [\w.+/=-]{16})"
      R"(|(?i:[?&](sig|signature|token|key)=[\w%-]{8})|/(webhooks|services)/[\w/-]{30})"
      R"(|\b(AKIA[0-9A-Z]{16}|AIza[\w-]{35}|(gh[opsu]|hf)_[[:alnum:]]{30}|github_pat_\w{20})"
      R"(|(sk|glpat|xox[a-z])-[\w-]{20}|eyJ[\w-]{10,}\.eyJ))");
  return RE2::PartialMatch(text, kForms);
}

// Nothing, a flag, or a reference to a variable.
bool IsBlank(std::string_view value) {
  static const RE2 kBlank(R"((?i)|null|none|~|true|false|\?\?\?|\$\{.*|<.*>)");
  return RE2::FullMatch(value, kBlank);
}

bool LooksRandom(std::string_view value) {
  static const RE2 kUnbroken("([[:alnum:]+]{16,}|[[:xdigit:]-]{32,})");
  for (std::string_view run; RE2::FindAndConsume(&value, kUnbroken, &run);) {
    if (std::ranges::any_of(run, absl::ascii_isdigit)) return true;
  }
  return false;
}

}  // namespace

bool IsPlaceForCredentials(const std::filesystem::path& path) {
  static const RE2 kPlace(
      R"((?i)(^|/)\.|secret|credential|passw(or)?d|service.?account|(api|access|private).?key)"
      R"(|(^|[^a-z])(o?auth|creds|cookies|vault)([^a-z]|$)|(^|/)(tokens?|keys?)\.)");
  return RE2::PartialMatch(path.native(), kPlace);
}

bool HasCredentials(std::string_view text) {
  static const RE2 kEntry(
      R"((?i)([\w.-]*(?:pass|pwd|secret|credential|key|token|auth)[\w.-]*)["']?[ \t]*[:=])"
      R"([ \t]*(?:[|>\[]-?\s+|\[)?["']*([^\s"',]*))");
  static const RE2 kPlainlySecret(
      R"((?i)(pass(word|wd|phrase)|secret|credential|(api|access|private|account|secret).?key)"
      R"(|(auth|access|api|bot|hf|hub|refresh).?token|(^|db.?|user.?|smtp.?|[_.-])(pass|pwd))s?$)");
  // A name whose value starts on the next line.
  static const RE2 kBlock(R"(([\w.-]+)["']?[ \t]*[:=][ \t]*(?:"""|'''|[{\[]\s|\r?\n[ \t-]))");
  if (HasKnownForm(text)) return true;
  for (std::string_view rest = text, name; RE2::FindAndConsume(&rest, kBlock, &name);) {
    if (RE2::PartialMatch(name, kPlainlySecret)) return true;
  }
  for (std::string_view name, value; RE2::FindAndConsume(&text, kEntry, &name, &value);) {
    if (RE2::PartialMatch(name, kPlainlySecret) ? !IsBlank(value) : LooksRandom(value)) return true;
  }
  return false;
}

}  // namespace census::client
