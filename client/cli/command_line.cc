#include "client/cli/command_line.h"

#include <iostream>

#include "client/cli/command_flags.h"
#include "client/rpc/private_server.h"
#include "proto/support/usage.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

// All commands, and where their flags go.
class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(0, 1);
    app_.failure_message(DescribeBadUsage);
    app_.set_version_flag("--version", CENSUS_VERSION);
    app_.get_formatter()->enable_footer_formatting(false);
    app_.footer(
        "Start with:\n  census run examples/attention --name Attention\n\n"
        "Exit status: 0 done, 1 a difference or a finding, 2 bad usage or input, 3 the server "
        "failed.");
    AddLocalCommands();
    AddCapture();
    AddCheck();
    AddLint();
    app_.add_subcommand("serve", "Run a server in the foreground");
    AddSubmitting();
    AddOwnWork();
    AddQuestions();
    AddCuration();
    AddTokens();
    AddUpkeep();
  }

  Exit Run(std::span<char*> words) {
    if (words.size() > 1 && words[1] == kCompleteCommand) {
      Complete(app_, words.subspan(2), std::cout);
      return Exit::kDone;
    }
    try {
      app_.parse(static_cast<int>(words.size()), words.data());
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? Exit::kDone : Exit::kBadInput;
    }
    if (app_.get_subcommands().empty()) {
      std::cerr << app_.help();
      return Exit::kBadInput;
    }
    if (!std::cout.flush()) throw BadInput("cannot write the output");
    return agrees_ ? Exit::kDone : Exit::kDifferent;
  }

 private:
  void AddLocalCommands() {
    Command run(app_, options_, "run", "Take a census on a private server, and keep nothing",
                "  census run repo1 repo2 --name Attention\n"
                "  census run model.py model.pt2 --name Encoder --format markdown\n"
                "  census run repo1 repo2 --name RMSNorm --alias RmsNorm --alias '*RMSNorm'\n"
                "  census run . --all --format json");
    run.WithSelection().WithPythonPath().WithDeadline()->callback([this] { TakeCensus(options_); });

    Command diff(app_, options_, "diff",
                 "Say whether two implementations are the same, and where they part",
                 "  census diff old/model.py:Attention new/model.py:Attention\n"
                 "  census diff model.py:Encoder encoder.pt2\n"
                 "  census diff norm.py:Norm 'reference:RMSNorm (eps 1e-6)'\n"
                 "  census diff 3f9c2a1b7d8e4f60 a01b9c77e2d34f15 --server 127.0.0.1:7410");
    diff->add_option("A", first_, "FILE:SYMBOL, an archive, a member's id, or reference:NAME")
        ->required();
    diff->add_option("B", second_, "The same")->required();
    diff.WithServerOrPrivate().WithConfig().WithFormats({"text", "json", "markdown"});
    diff->add_option("--tolerance", diff_.tolerance, "The relative gap to put down to rounding")
        ->type_name("GAP");
    diff->add_option("--json", diff_.json, "Also write the report as JSON")->type_name("FILE");
    diff.WithPythonPath().WithRepro(diff_.repro)->callback([this] {
      agrees_ = Diff(options_, first_, second_, diff_);
    });

    Command init(app_, options_, "init", "Write the fitted arguments to census.toml, here",
                 "  census init . --name Attention --name FeedForward");
    init->add_option("PATH", options_.selection.paths, "A file or a repository's root")
        ->required()
        ->expected(1);
    init.WithNames().WithServerOrPrivate().WithPythonPath().WithTimeout()->callback(
        [this] { Init(options_); });
  }

  void AddCapture() {
    Command capture(app_, options_, "capture",
                    "Run your own command, and write the modules that it calls to census.toml",
                    "  census capture -- python train.py --steps 2\n"
                    "  census capture -- pytest tests/test_model.py");
    capture->add_option("COMMAND", words_, "After --. It runs as it is, in no sandbox")->required();
    capture->callback([this] { Capture(words_); });
  }

  void AddCheck() {
    Command check(app_, options_, "check",
                  "Fail if a change alters what the code computes, against a commit or census.lock",
                  "  census check --against origin/main\n"
                  "  census check --against HEAD layers/ --allow unchecked --repro repro.py\n"
                  "  census check --update\n"
                  "  census check --junit census.xml");
    CLI::Option* against =
        check
            ->add_option("--against", check_.against,
                         "Compare with the merge base of this git revision, and use no lock")
            ->type_name("REF")
            ->check([](Text ref) { return ref.empty() ? "the revision is empty" : ""; });
    check
        ->add_option("PATH", options_.selection.paths,
                     "Only the implementations in these files and folders")
        ->needs(against);
    check->add_option("--name", options_.selection.names, "Only this class or function; may repeat")
        ->allow_extra_args(false)
        ->type_name("NAME")
        ->needs(against);
    check->add_option("--accept", check_.accepted, "This one was meant to change; may repeat")
        ->allow_extra_args(false)
        ->delimiter(',')
        ->type_name("SYMBOL")
        ->needs(against);
    std::vector<std::string> aspects;
    for (const auto& [name, _] : AspectsByName()) aspects.push_back(name);
    check
        ->add_option_function<std::vector<std::string>>(
            "--allow",
            [this](const std::vector<std::string>& names) {
              for (Text name : names) check_.allowed.insert(AspectsByName().at(name));
            },
            "Only note a difference in this aspect; may repeat")
        ->allow_extra_args(false)
        ->delimiter(',')
        ->type_name("ASPECT")
        ->check(CLI::IsMember(aspects));
    check->add_flag("--update", check_.update, "Write census.lock from what the code does now")
        ->excludes(against);
    check->add_option("--base", check_.base, "A git revision with the locked code")
        ->type_name("REVISION")
        ->excludes(against);
    check.WithRepro(check_.repro).WithPythonPath();
    check->add_option("--junit", check_.junit, "Also write JUnit XML")->type_name("FILE");
    check->add_option("--summary", check_.summary, "Also append a Markdown summary")
        ->type_name("FILE");
    check->add_flag("--annotations", check_.annotate, "Also print GitHub annotations, to stderr")
        ->envname("GITHUB_ACTIONS");
    check.WithServerOrPrivate().WithConfig().WithOrigin().WithFormats({"text", "json", "markdown"});
    check->callback([this] { agrees_ = Check(options_, check_); });
  }

  void AddLint() {
    Command lint(app_, options_, "lint", "Find bugs in layers by holding each against itself",
                 "  census lint .\n"
                 "  census lint models/attention.py --repro scripts/\n"
                 "  census lint src --sarif census.sarif");
    lint->add_option("PATH", options_.selection.paths, "Source files and folders")->required();
    lint->add_option("--name", options_.selection.names, "Only this class or function; may repeat")
        ->allow_extra_args(false)
        ->type_name("NAME");
    lint->add_option("--repro", lint_.repro, "Write a PyTorch script for each finding")
        ->type_name("DIR");
    lint->add_option("--sarif", lint_.sarif, "Also write SARIF, for code scanning")
        ->type_name("FILE");
    lint->add_flag("--annotations", lint_.annotate, "Also print GitHub annotations, to stderr")
        ->envname("GITHUB_ACTIONS");
    lint.WithConfig().WithPythonPath().WithDeadline().WithFormats({"text", "json"});
    lint->callback([this] { agrees_ = Lint(options_, lint_); });
  }

  void AddSubmitting() {
    Command submit(app_, options_, "submit", "Enter implementations in a server's censuses",
                   "  census submit . --name Attention --server 127.0.0.1:7410\n"
                   "  census submit repo --all --paper arXiv:1706.03762 --detach");
    submit->add_flag("--detach", flag_, "Print the submission's id, and don't wait");
    submit.WithSelection().WithServer()->callback(
        [this] { (flag_ ? Detach : TakeCensus)(options_); });

    Command wait(app_, options_, "wait", "Follow a submission to its end, as submit does",
                 "  census wait $(census submit . --name Attention --detach) --deadline 600");
    wait->add_option("ID", first_, "From submit --detach")->required();
    wait.WithServer().WithFormats()->callback([this] { Wait(options_, first_); });
  }

  void AddOwnWork() {
    Command submissions(app_, options_, "submissions", "List your submissions, newest first",
                        "  census submissions --unfinished");
    submissions->add_flag("--unfinished", flag_, "Only those that are queued or running");
    submissions.WithServer().WithFormats({"text", "json"})->callback([this] {
      ListSubmissions(options_, flag_);
    });

    Command cancel(app_, options_, "cancel", "Stop a submission, and keep the results that it has",
                   "  census cancel 5b1f0c9e7a3d2468");
    cancel->add_option("ID", words_, "From census submissions")->required();
    cancel.WithServer()->callback([this] { Cancel(options_, words_); });

    Command repositories(app_, options_, "repositories", "List your repositories and their refs",
                         "  census repositories");
    repositories.WithServer().WithFormats({"text", "json"})->callback([this] {
      ListRepositories(options_);
    });

    Command retire(app_, options_, "retire", "Take your sources of one ref out of all censuses",
                   "  census retire my-model --ref faster-attention");
    retire->add_option("REPOSITORY", first_, "Its name, from census repositories")->required();
    retire.Add("--ref", "Needed if it has several", [this](Text ref) { ref_ = ref; });
    retire.WithServer()->callback([this] { Retire(options_, first_, ref_); });
  }

  void AddQuestions() {
    Command show(app_, options_, "show", "Print one of a server's censuses",
                 "  census show Attention --format markdown");
    show->add_option("NAME", first_, "The census")->required();
    show->add_option("--battery", second_, "By default, the one that it was last updated under");
    show.WithServer().WithFormats()->callback([this] { Show(options_, first_, second_); });

    Command list(app_, options_, "list", "List a server's censuses",
                 "  census list norm --format csv");
    list->add_option("TEXT", first_, "Only names that contain this");
    list.WithServer().WithFormats()->callback([this] { List(options_, first_); });

    Command members(app_, options_, "members",
                    "List members by cluster, family, paper, repository or finding",
                    "  census members --family a54d\n"
                    "  census members --finding looks_ahead\n"
                    "  census members --paper 1706.03762 --format csv");
    members->add_option("--name", *members_.mutable_census(), "In this census");
    members->add_option("--cluster", *members_.mutable_cluster(),
                        "The start of a digest or a cluster's id");
    members->add_option("--family", *members_.mutable_family(), "The start of a family's id");
    members->add_option("--paper", *members_.mutable_paper(), "A paper's id");
    members->add_option("--repository", *members_.mutable_repository(), "A repository's name");
    const auto respell = [](Text name) {
      const std::optional<v1::FindingKind> kind = FindingKindNamed(name);
      return kind ? KindName(*kind) : name;
    };
    members
        .Add("--finding", "With this kind of finding",
             [this](Text name) {
               members_.set_finding(FindingKindNamed(name).value_or(v1::FINDING_KIND_UNSPECIFIED));
             })
        ->type_name("KIND")
        ->transform(respell)
        ->check(CLI::IsMember(FindingKindNames()));
    members.WithServer().WithFormats()->callback([this] { Members(options_, members_); });

    Command match(app_, options_, "match",
                  "List the members that agree with an implementation, and store nothing",
                  "  census match model.py:Attention");
    match->add_option("IMPLEMENTATION", first_, "FILE:SYMBOL or an archive")->required();
    match.WithServer().WithConfig().WithFormats()->callback([this] { Match(options_, first_); });

    Command watch(app_, options_, "watch", "Print a census's changes as they happen",
                  "  census watch Attention --format json");
    watch->add_option("NAME", first_, "The census. It need not exist yet")->required();
    watch->add_option("--cursor", second_, "Go on after this event, from the JSON output");
    watch->add_flag("--history", flag_, "Begin with all earlier changes")->excludes("--cursor");
    watch.WithServer().WithFormats({"text", "json"})->callback([this] {
      Watch(options_, first_, second_, flag_);
    });
  }

  void AddCuration() {
    CLI::App& papers =
        *app_.add_subcommand("papers", "Keep the titles of papers")->require_subcommand(1);
    Command import(papers, options_, "import",
                   "Set titles from CSV or JSON Lines with id, title and origin",
                   "  census papers import titles.csv --origin 'arXiv, December 2026'");
    import->add_option("FILE", files_, "With a paper in each row")->required();
    import->add_option("--origin", first_, "For rows that name none; by default, the file's name");
    import.WithServer()->callback([this] { ImportPapers(options_, files_, first_); });

    CLI::App& corrections =
        *app_.add_subcommand("corrections", "Report problems, and decide on them")
             ->require_subcommand(1);
    Command report(
        corrections, options_, "report", "Report a problem, or propose a change to a member",
        "  census corrections report --name Attention --text 'Two of these are test doubles'\n"
        "  census corrections report --member 3f9c2a1b7d8e4f60 --text 'It needs 4 heads' --rerun "
        "'init.heads = 4'");
    report->add_option("--name", *correction_.mutable_census(), "The census");
    report->add_option("--member", *correction_.mutable_member_id(), "The member's id");
    report->add_option("--text", *correction_.mutable_text(), "What is wrong. It will be public")
        ->required();
    report->add_option("--reporter", *correction_.mutable_reporter(), "Your name, if you like");
    report.WithRemedy(remedy_).WithServer().WithFormats({"text", "json"});
    report->callback([this] { Report(options_, correction_, remedy_); });

    Command list(corrections, options_, "list", "List reports and decisions, newest first",
                 "  census corrections list --open");
    list->add_flag_callback(
        "--open", [this] { corrections_.set_state(v1::CORRECTION_STATE_OPEN); },
        "Only those that await a decision");
    list->add_option("--member", *corrections_.mutable_member_id(), "Only those about this member");
    list.WithServer().WithFormats({"text", "json", "markdown"})->callback([this] {
      ListCorrections(options_, corrections_);
    });

    Command accept(corrections, options_, "accept",
                   "Accept a report, and make the change that it proposes or another",
                   "  census corrections accept 7 --reason 'Section 3.2 says so'\n"
                   "  census corrections accept 8 --reason 'Not an attention' --member "
                   "3f9c2a1b7d8e4f60 --withdraw");
    AddDecision(accept.WithRemedy(remedy_), v1::CORRECTION_STATE_ACCEPTED);
    accept->add_option("--member", *decision_.mutable_member_id(),
                       "The one to change, if the report names none");
    accept->add_flag("--no-change", remedy_.nothing, "Don't make the proposed change")
        ->excludes("--withdraw", "--paper", "--rerun");

    Command reject(corrections, options_, "reject", "Reject a report",
                   "  census corrections reject 7 --reason 'The paper agrees with the code'");
    AddDecision(reject, v1::CORRECTION_STATE_REJECTED);
  }

  void AddTokens() {
    CLI::App& tokens =
        *app_.add_subcommand("token", "Make and revoke a server's tokens")->require_subcommand(1);
    Command create(tokens, options_, "create", "Make a token, and print its secret",
                   "  census token create owner --role admin --data ./data\n"
                   "  census token create ci --role submit --max-queued-jobs 500 --server "
                   "census.example:7410");
    create->add_option("NAME", *token_.mutable_name(), "Its holder's name as a submitter")
        ->required();
    create
        .Add("--role", "What it may do",
             [this](Text name) {
               v1::Role role = v1::ROLE_UNSPECIFIED;
               if (v1::Role_Parse("ROLE_" + absl::AsciiStrToUpper(name), &role))
                 token_.set_role(role);
             })
        ->check(CLI::IsMember({"read", "submit", "admin"}))
        ->required();
    create.AddCount("--requests-per-minute", "By default, the server's", 1,
                    [this](int count) { token_.set_requests_per_minute(count); });
    create.AddCount("--max-queued-jobs", "By default, the server's", 1,
                    [this](int count) { token_.set_max_queued_jobs(count); });
    create.AddCount("--max-stored-mib", "By default, the server's", 1,
                    [this](int count) { token_.set_max_stored_mib(count); });
    create.WithServerOrData().WithFormats({"text", "json"})->final_callback([this] {
      CreateToken(options_, token_);
    });

    Command revoke(tokens, options_, "revoke", "End a token at once", "  census token revoke ci");
    revoke->add_option("NAME", first_, "The token's")->required();
    revoke.WithServerOrData().WithFormats({"text", "json"})->final_callback([this] {
      RevokeToken(options_, first_);
    });

    Command confirm(tokens, options_, "confirm", "Put tokens from a restored backup back in force",
                    "  census token confirm owner ci --data ./restored");
    confirm->add_option("NAME", words_, "Those that have not been revoked since the backup");
    confirm->add_flag("--all", flag_, "Every one that the backup had in force");
    confirm.WithServerOrData()->final_callback([this] { ConfirmTokens(options_, words_, flag_); });

    Command list(tokens, options_, "list", "List the tokens, without their secrets",
                 "  census token list --format json");
    list.WithServerOrData().WithFormats({"text", "json"})->final_callback([this] {
      ListTokens(options_);
    });
  }

  void AddUpkeep() {
    CLI::App& admin =
        *app_.add_subcommand("admin", "Back up, restore, copy and tidy a server's store")
             ->require_subcommand(1);
    Command backup(admin, options_, "backup",
                   "Copy the whole store to a file, while the server runs",
                   "  census admin backup census-monday.db --server 127.0.0.1:7410");
    backup->add_option("FILE", first_, "A new file")->required();
    backup.WithServerOrData()->final_callback([this] { Backup(options_, first_); });

    Command restore(admin, options_, "restore", "Check a backup, and make it a new folder's store",
                    "  census admin restore census-monday.db --data ./restored");
    restore->add_option("FILE", first_, "From census admin backup")->required();
    restore.WithData("A folder without a store; by default, that of `census serve`")
        ->callback([this] { Restore(options_, first_); });

    Command copy(admin, options_, "copy",
                 "Copy a stopped server's store into an empty PostgreSQL database",
                 "  census admin copy --data ./data --store postgresql://census@db.example/census");
    copy.WithData("From here; by default, the folder of `census serve`")
        .WithStore("To here; by default, CENSUS_STORE")
        ->callback([this] { CopyStore(options_); });

    Command rerun(admin, options_, "rerun",
                  "Run a census again under the server's runtime and battery",
                  "  census admin rerun Attention");
    rerun->add_option("NAME", *rerun_.mutable_name(), "The census")->required();
    rerun->add_option("--battery", *rerun_.mutable_battery(), "Only the sources under this one");
    rerun->add_flag("--detach", flag_, "Print the submissions' ids, and don't wait");
    rerun.WithServer()->callback([this] { Rerun(options_, rerun_, flag_); });

    Command erase(admin, options_, "delete",
                  "Erase a submission, and bring back what it superseded",
                  "  census admin delete 5b1f0c9e7a3d2468");
    erase->add_option("ID", first_, "The submission's")->required();
    erase.WithServer()->callback([this] { DeleteSubmission(options_, first_); });

    Command collect(admin, options_, "collect", "Erase the uploads that no submission needs",
                    "  census admin collect --min-age 0");
    collect
        .AddCount("--min-age",
                  "Spare those that are younger; by default, the server's --keep-uploads", 0,
                  [this](int seconds) { collect_.mutable_min_age()->set_seconds(seconds); })
        ->type_name("SECONDS");
    collect.WithServer().WithFormats({"text", "json"})->callback([this] {
      CollectUploads(options_, collect_);
    });
  }

  void AddDecision(Command& command, v1::CorrectionState state) {
    command->add_option("ID", *decision_.mutable_id(), "The correction's number")->required();
    command->add_option("--reason", *decision_.mutable_reason(), "It will be public")->required();
    command.WithServer().WithFormats({"text", "json"})->callback([this, state] {
      decision_.set_state(state);
      Decide(options_, decision_, remedy_);
    });
  }

  CLI::App app_{"Runs PyTorch implementations on shared inputs, and says which agree.", "census"};
  Options options_;
  // Only one command runs, so they can share these.
  std::string first_;
  std::string second_;
  bool flag_ = false;
  std::vector<std::string> words_;
  std::optional<std::string> ref_;
  std::vector<std::filesystem::path> files_;
  DiffFlags diff_;
  CheckOptions check_;
  LintOptions lint_;
  RemedyFlags remedy_;
  v1::ListMembersRequest members_;
  v1::ListCorrectionsRequest corrections_;
  v1::Correction correction_;
  v1::DecideCorrectionRequest decision_;
  v1::Token token_;
  v1::RerunCensusRequest rerun_;
  v1::CollectUploadsRequest collect_;
  bool agrees_ = true;
};

}  // namespace

Exit RunCommandLine(std::span<char*> words) {
  // Only censusd knows the flags of `serve`, to parse or to complete them.
  std::vector<std::string> given(words.begin() + 1, words.end());
  const int at = given.size() > 2 && given[0] == kCompleteCommand ? 1 : 0;
  if (!given.empty() && given[at] == "serve") {
    given.erase(given.begin() + at);
    BecomeServer(given);
  }
  // The parser would read a word such as "[1,2]" as a list.
  if (given.size() > 2 && given[0] == "capture" && given[1] == "--") {
    Capture({given.begin() + 2, given.end()});
    return Exit::kDone;
  }
  return CommandLine().Run(words);
}

}  // namespace census::client
