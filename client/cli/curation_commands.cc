// The commands that keep a census's record straight: titles and corrections.

#include <iostream>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "client/cli/commands.h"
#include "client/errors.h"
#include "client/project/config.h"
#include "client/project/paper_list.h"
#include "client/project/text_file.h"
#include "client/rpc/session.h"
#include "proto/support/phrases.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

constexpr int kPapersPerRequest = 20'000;

std::optional<v1::Remedy> RemedyOf(const RemedyFlags& flags) {
  v1::Remedy remedy;
  if (flags.withdraw) {
    remedy.mutable_withdrawal();
  } else if (flags.paper) {
    v1::PaperChange& change = *remedy.mutable_paper_change();
    change.mutable_paper()->set_id(*flags.paper);
    change.mutable_paper()->set_title(flags.paper_title);
    change.set_repository(flags.repository);
  } else if (!flags.arguments.empty()) {
    *remedy.mutable_rerun()->mutable_arguments() =
        ParseArguments(absl::StrJoin(flags.arguments, "\n"), "--rerun");
  } else if (!flags.nothing) {
    return std::nullopt;
  }
  return remedy;
}

void WriteCorrection(const v1::Correction& correction, Document& document) {
  const std::string state = Spoken(correction.state());
  document.Item(0, absl::StrCat("Correction ", correction.id(), ", ", state, ": ",
                                document.Code(correction.census()),
                                correction.member_id().empty() ? "" : ", member ",
                                document.Code(correction.member_id())));
  document.Detail(
      0, document.Plain(absl::StrCat("reported on ", Date(correction.create_time()),
                                     correction.reporter().empty() ? "" : " by ",
                                     correction.reporter(), ": ", OneLine(correction.text()))));
  if (correction.has_proposal())
    document.Detail(0, "proposed: " + document.Plain(RemedyText(correction.proposal())));
  if (!correction.has_decision()) return;
  const v1::Decision& decision = correction.decision();
  document.Detail(0, absl::StrCat(state, " on ", Date(decision.time()), ": ",
                                  document.Plain(OneLine(decision.reason()))));
  if (decision.has_remedy())
    document.Detail(0, "done: " + document.Plain(RemedyText(decision.remedy())));
  for (const std::string& id : decision.submission_ids())
    document.Detail(0, "submission " + document.Code(id));
}

void Print(const v1::Correction& correction, Format format) {
  Document document(format);
  WriteCorrection(correction, document);
  std::cout << (format == Format::kJson ? JsonText(correction) : document.text());
}

}  // namespace

void ImportPapers(const Options& options, const std::vector<std::filesystem::path>& files,
                  const std::string& origin) {
  // All files are read first, so that a mistake in one imports nothing.
  std::vector<v1::ImportPapersRequest> requests;
  int count = 0;
  for (const std::filesystem::path& file : files) {
    std::vector<v1::Paper> papers = ParsePaperList(ReadText(file), file.string());
    const auto untitled = static_cast<int>(
        std::erase_if(papers, [](const v1::Paper& paper) { return paper.title().empty(); }));
    if (papers.empty()) throw BadInput(file.string() + ": there is no paper with a title here");
    if (untitled > 0)
      Warn(
          absl::StrCat(file.string(), ": left out ", Count(untitled, "paper"), " without a title"));
    for (v1::Paper& paper : papers) {
      if (paper.origin().empty())
        paper.set_origin(origin.empty() ? Printable(file.filename().string()) : origin);
      if (count++ % kPapersPerRequest == 0) requests.emplace_back();
      *requests.back().add_papers() = std::move(paper);
    }
  }
  Session session(options);
  // And all are put to the server before it stores any.
  for (const bool validate_only : {true, false}) {
    for (v1::ImportPapersRequest& request : requests) {
      request.set_validate_only(validate_only);
      session.connection().Call<v1::ImportPapersResponse>(request);
    }
  }
  std::cout << "Imported " << Count(count, "title") << ".\n";
}

void Report(const Options& options, v1::Correction correction, const RemedyFlags& proposal) {
  if (const std::optional<v1::Remedy> remedy = RemedyOf(proposal))
    *correction.mutable_proposal() = *remedy;
  v1::CreateCorrectionRequest request;
  request.set_request_id(NewRequestId());
  *request.mutable_correction() = std::move(correction);
  Print(Session(options).connection().Call<v1::CreateCorrectionResponse>(request).correction(),
        options.format);
}

void Decide(const Options& options, v1::DecideCorrectionRequest request,
            const RemedyFlags& remedy) {
  if (const std::optional<v1::Remedy> given = RemedyOf(remedy)) *request.mutable_remedy() = *given;
  Print(Session(options).connection().Call<v1::DecideCorrectionResponse>(request).correction(),
        options.format);
}

void ListCorrections(const Options& options, const v1::ListCorrectionsRequest& query) {
  const auto list = Session(options).connection().CallForAll<v1::ListCorrectionsResponse>(query);
  Document document(options.format);
  if (list.corrections().empty()) document.Paragraph("There is no such correction.");
  for (const v1::Correction& correction : list.corrections()) WriteCorrection(correction, document);
  std::cout << (options.format == Format::kJson ? JsonText(list) : document.text());
}

}  // namespace census::client
