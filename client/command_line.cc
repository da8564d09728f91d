#include "client/command_line.h"

#include <cmath>
#include <iostream>
#include <map>

#include <CLI/CLI.hpp>
#include <absl/strings/ascii.h>
#include <absl/time/clock.h>
#include <google/protobuf/util/time_util.h>

#include "client/commands.h"
#include "client/private_server.h"

namespace census::client {
namespace {

constexpr const char* kDefaultServer = "127.0.0.1:7410";

using Text = const std::string&;

// A command, and the flags that several commands share.
class Command {
 public:
  Command(CLI::App& parent, Options& options, Text name, Text description, Text examples)
      : app_(*parent.add_subcommand(name, description)->footer("Examples:\n" + examples)),
        options_(options) {}

  CLI::App* operator->() { return &app_; }
  CLI::App& operator*() { return app_; }

  CLI::Option* Add(Text flag, Text help, const std::function<void(Text)>& set) {
    return app_.add_option_function<std::string>(flag, set, help);
  }

  Command& WithFormats(const std::vector<std::string>& names = {"text", "json", "markdown",
                                                                "csv"}) {
    static const std::map<std::string, Format> kFormats = {{"text", Format::kText},
                                                           {"json", Format::kJson},
                                                           {"markdown", Format::kMarkdown},
                                                           {"csv", Format::kCsv}};
    Add("--format", "Form of the output; text by default", [&options = options_](Text name) {
      options.format = kFormats.at(name);
    })->check(CLI::IsMember(names));
    return *this;
  }

  Command& WithDeadline() {
    AddSeconds("--deadline", "For the whole command, retries included", 1e7,
               [&options = options_](double seconds) {
                 options.deadline = absl::Now() + absl::Seconds(seconds);
               })
        ->envname("CENSUS_DEADLINE");
    return *this;
  }

  Command& WithServerOrPrivate(Text help = "HOST:PORT or unix:PATH; by default, a private server") {
    app_.add_option("--server", options_.server, help)->envname("CENSUS_SERVER");
    Add("--token", "Sent to the server as a bearer token", [&options = options_](Text token) {
      options.token = absl::StripAsciiWhitespace(token);
      if (!std::ranges::all_of(options.token, absl::ascii_isgraph))
        throw BadInput("the token has a character that no token has");
    })->envname("CENSUS_TOKEN");
    return WithDeadline();
  }

  Command& WithServer() {
    app_.preparse_callback(
        [&options = options_](size_t /*words*/) { options.server = kDefaultServer; });
    return WithServerOrPrivate(std::string("HOST:PORT or unix:PATH; by default, ") +
                               kDefaultServer);
  }

  Command& WithTimeout() {
    AddSeconds("--timeout", "For each implementation; 60 by default", 3600,
               [&options = options_](double seconds) {
                 options.timeout = google::protobuf::util::TimeUtil::MillisecondsToDuration(
                     std::llround(seconds * 1000));
               });
    return *this;
  }

  Command& WithConfig() {
    app_.add_option("--config", options_.selection.config,
                    "By default, census.toml in the root or here");
    return WithTimeout();
  }

  Command& WithNames() {
    app_.add_option("--name", options_.selection.names,
                    "The class or function to look for; may repeat")
        ->allow_extra_args(false)
        ->type_name("NAME");
    app_.add_flag("--all", options_.selection.all, "Take every nn.Module and tensor function");
    return *this;
  }

  // Where a submission comes from, and where it runs.
  Command& WithOrigin() {
    v1::Repository& to = options_.selection.overrides;
    Add("--repository", "Its name; by default, the root folder's",
        [&to](Text name) { to.set_name(name); });
    Add("--ref", "A newer submission supersedes those of the same ref; by default, the branch",
        [&to](Text ref) { to.set_ref(ref); });
    Add("--paper", "The id of the paper that the code belongs to",
        [&to](Text id) { to.mutable_paper()->set_id(id); });
    Add("--paper-title", "That paper's title", [&to](Text title) {
      to.mutable_paper()->set_title(title);
    })->needs("--paper");
    Add("--device", "Where to run; by default, where the server does",
        [&options = options_](Text name) {
          if (name != "auto") options.device = name == "cpu" ? v1::DEVICE_CPU : v1::DEVICE_CUDA;
        })
        ->check(CLI::IsMember({"auto", "cpu", "cuda"}));
    return *this;
  }

  Command& WithSelection() {
    app_.add_option("PATH", options_.selection.paths,
                    "Source files, archives and repositories' roots");
    return WithNames().WithConfig().WithOrigin().WithFormats();
  }

  Command& WithRemedy(RemedyFlags& flags) {
    app_.add_flag("--withdraw", flags.withdraw, "Take the member out of its census");
    app_.add_option("--paper", flags.paper, "Give it the paper with this id, or '' for none")
        ->excludes("--withdraw");
    app_.add_option("--paper-title", flags.paper_title, "That paper's title")->needs("--paper");
    app_.add_option("--repository", flags.repository, "Change the paper only in this one")
        ->needs("--paper");
    app_.add_option("--rerun", flags.arguments, "Run it with this line of census.toml; may repeat")
        ->allow_extra_args(false)
        ->excludes("--withdraw", "--paper");
    return *this;
  }

 private:
  CLI::Option* AddSeconds(Text flag, Text help, double most,
                          const std::function<void(const double&)>& set) {
    return app_.add_option_function<double>(flag, set, help)
        ->type_name("SECONDS")
        ->check(CLI::Range(0.001, most).description(""));
  }

  CLI::App& app_;
  Options& options_;
};

// All commands, and where their flags go.
class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(0, 1);
    app_.set_version_flag("--version", CENSUS_VERSION);
    app_.get_formatter()->enable_footer_formatting(false);
    app_.footer(
        "Start with:\n  census run examples/attention --name Attention\n\n"
        "Exit status: 0 done, 1 a difference, 2 bad usage or input, 3 the server failed.");
    AddLocalCommands();
    app_.add_subcommand("serve", "Run a server in the foreground");
    AddSubmitting();
    AddQuestions();
    AddCuration();
  }

  Exit Run(std::span<char*> words) {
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
                "  census run . --all --format json");
    run.WithSelection().WithDeadline()->callback([this] { TakeCensus(options_); });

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
    diff->callback([this] { agrees_ = Diff(options_, first_, second_); });

    Command init(app_, options_, "init", "Write the fitted arguments to census.toml, here",
                 "  census init . --name Attention --name FeedForward");
    init->add_option("PATH", options_.selection.paths, "A file or a repository's root")
        ->required()
        ->expected(1);
    init.WithNames().WithTimeout()->callback([this] { Init(options_); });

    Command check(app_, options_, "check",
                  "Run what census.toml names, and compare it with census.lock",
                  "  census check --update\n"
                  "  census check --base origin/main --junit census.xml");
    check->add_flag("--update", check_.update, "Write census.lock from what the code does now");
    check
        ->add_option("--base", check_.base, "A git revision with the old code, to explain a change")
        ->type_name("REVISION");
    check->add_option("--junit", check_.junit, "Also write JUnit XML")->type_name("FILE");
    check->add_option("--summary", check_.summary, "Also append a Markdown summary")
        ->type_name("FILE");
    check->add_flag("--annotations", check_.annotate, "Also print GitHub annotations, to stderr")
        ->envname("GITHUB_ACTIONS");
    check.WithServerOrPrivate().WithConfig().WithOrigin().WithFormats({"text", "json", "markdown"});
    check->callback([this] { agrees_ = Check(options_, check_); });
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
                    "List who is in a cluster or family, or from a paper or repository",
                    "  census members --family a54d\n"
                    "  census members --paper 1706.03762 --format csv");
    members->add_option("--name", *members_.mutable_census(), "In this census");
    members->add_option("--cluster", *members_.mutable_cluster(),
                        "The start of a digest or a cluster's id");
    members->add_option("--family", *members_.mutable_family(), "The start of a family's id");
    members->add_option("--paper", *members_.mutable_paper(), "A paper's id");
    members->add_option("--repository", *members_.mutable_repository(), "A repository's name");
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
  std::vector<std::filesystem::path> files_;
  CheckOptions check_;
  RemedyFlags remedy_;
  v1::ListMembersRequest members_;
  v1::ListCorrectionsRequest corrections_;
  v1::Correction correction_;
  v1::DecideCorrectionRequest decision_;
  bool agrees_ = true;
};

}  // namespace

Exit RunCommandLine(std::span<char*> words) {
  if (words.size() > 1 && std::string_view(words[1]) == "serve") BecomeServer(words.subspan(2));
  return CommandLine().Run(words);
}

}  // namespace census::client
