// census: the command line.

#include <cmath>
#include <iostream>

#include <CLI/CLI.hpp>
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <google/protobuf/util/time_util.h>

#include "client/commands.h"
#include "client/errors.h"
#include "client/private_server.h"
#include "client/words.h"

namespace census::client {
namespace {

constexpr const char* kDefaultServer = "127.0.0.1:7410";

CLI::App& AddCommand(CLI::App& app, const std::string& name, const std::string& description,
                     const std::string& examples) {
  return *app.add_subcommand(name, description)->footer("Examples:\n" + examples);
}

void AddFormat(CLI::App& command, Options& options) {
  const auto set = [&options](const std::string& name) {
    if (name == "json") options.format = Format::kJson;
    if (name == "markdown") options.format = Format::kMarkdown;
  };
  command.add_option_function<std::string>("--format", set, "Form of the output; text by default")
      ->check(CLI::IsMember({"text", "json", "markdown"}));
}

void AddServer(CLI::App& command, Options& options) {
  command.add_option("--server", options.server, "The server's HOST:PORT or unix:PATH")
      ->envname("CENSUS_SERVER")
      ->default_str(kDefaultServer);
  command.preparse_callback([&options](size_t /*words*/) { options.server = kDefaultServer; });
}

void AddTimeout(CLI::App& command, Options& options) {
  const auto set = [&options](double seconds) {
    options.timeout =
        google::protobuf::util::TimeUtil::MillisecondsToDuration(std::llround(seconds * 1000));
  };
  command.add_option_function<double>("--timeout", set, "For each implementation; 60 by default")
      ->type_name("SECONDS")
      ->check(CLI::Range(0.001, 3600.0).description(""));
}

void AddNames(CLI::App& command, Options& options) {
  command
      .add_option("--name", options.selection.names,
                  "The class or function to look for; may repeat")
      ->allow_extra_args(false)
      ->type_name("NAME");
  command.add_flag("--all", options.selection.all, "Take every nn.Module and tensor function");
  AddTimeout(command, options);
}

void AddSelection(CLI::App& command, Options& options) {
  Selection& selection = options.selection;
  command.add_option("PATH", selection.paths, "Source files, archives and repositories' roots");
  AddNames(command, options);
  command.add_option("--config", selection.config, "By default, census.toml in the root or here");
  const auto add = [&](const std::string& flag, const std::string& help, auto set) {
    return command.add_option_function<std::string>(
        flag, [&selection, set](const std::string& value) { set(selection.overrides, value); },
        help);
  };
  using Text = const std::string&;
  add("--repository", "Its name; by default, the root folder's",
      [](v1::Repository& to, Text name) { to.set_name(name); });
  add("--ref", "A newer submission supersedes those of the same ref; by default, the branch",
      [](v1::Repository& to, Text ref) { to.set_ref(ref); });
  add("--paper", "The id of the paper that the code belongs to",
      [](v1::Repository& to, Text id) { to.mutable_paper()->set_id(id); });
  add("--paper-title", "That paper's title", [](v1::Repository& to, Text title) {
    to.mutable_paper()->set_title(title);
  })->needs("--paper");
  AddFormat(command, options);
}

Exit Main(std::span<char*> words) {
  if (words.size() > 1 && std::string_view(words[1]) == "serve") BecomeServer(words.subspan(2));

  CLI::App app("Runs PyTorch implementations on shared inputs, and says which agree.", "census");
  app.require_subcommand(0, 1);
  app.set_version_flag("--version", CENSUS_VERSION);
  app.get_formatter()->enable_footer_formatting(false);
  app.footer(
      "Start with:\n  census run examples/attention --name Attention\n\n"
      "Exit status: 0 done, 1 a difference, 2 bad usage or input, 3 the server failed.");
  Options options;

  CLI::App& run = AddCommand(app, "run", "Take a census on a private server, and keep nothing",
                             "  census run repo1 repo2 --name Attention\n"
                             "  census run model.py model.pt2 --name Encoder --format markdown\n"
                             "  census run . --all --format json");
  AddSelection(run, options);
  run.callback([&] { TakeCensus(options); });

  app.add_subcommand("serve", "Run a server in the foreground");

  CLI::App& submit = AddCommand(app, "submit", "Enter implementations in a server's censuses",
                                "  census submit . --name Attention --server 127.0.0.1:7410\n"
                                "  census submit repo --all --paper arXiv:1706.03762");
  AddSelection(submit, options);
  AddServer(submit, options);
  submit.callback([&] { TakeCensus(options); });

  std::string name;
  std::string battery;
  CLI::App& show = AddCommand(app, "show", "Print one of a server's censuses",
                              "  census show Attention --format markdown");
  show.add_option("NAME", name, "The census")->required();
  show.add_option("--battery", battery, "By default, the one that it was last updated under");
  AddServer(show, options);
  AddFormat(show, options);
  show.callback([&] { Show(options, name, battery); });

  CLI::App& list =
      AddCommand(app, "list", "List a server's censuses", "  census list --format json");
  AddServer(list, options);
  AddFormat(list, options);
  list.callback([&] { List(options); });

  std::string a;
  std::string b;
  Exit exit = Exit::kDone;
  CLI::App& diff =
      AddCommand(app, "diff", "Say whether two implementations are the same, and where they part",
                 "  census diff old/model.py:Attention new/model.py:Attention\n"
                 "  census diff model.py:Encoder encoder.pt2\n"
                 "  census diff 3f9c2a1b7d8e4f60 a01b9c77e2d34f15 --server 127.0.0.1:7410");
  diff.add_option("A", a, "FILE:SYMBOL, an archive, or a member's id")->required();
  diff.add_option("B", b, "The same")->required();
  diff.add_option("--server", options.server, "By default, a private one")
      ->envname("CENSUS_SERVER");
  diff.add_option("--config", options.selection.config,
                  "By default, census.toml in the root or here");
  AddTimeout(diff, options);
  AddFormat(diff, options);
  diff.callback([&] { exit = Diff(options, a, b) ? Exit::kDone : Exit::kDifferent; });

  CLI::App& init = AddCommand(app, "init", "Write the fitted arguments to census.toml, here",
                              "  census init . --name Attention --name FeedForward");
  init.add_option("PATH", options.selection.paths, "A file or a repository's root")
      ->required()
      ->expected(1);
  AddNames(init, options);
  init.callback([&] { Init(options); });

  try {
    app.parse(static_cast<int>(words.size()), words.data());
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? Exit::kDone : Exit::kBadInput;
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return Exit::kBadInput;
  }
  if (!std::cout.flush()) throw BadInput("cannot write the output");
  return exit;
}

}  // namespace
}  // namespace census::client

int main(int argc, char** argv) {
  using census::client::Exit;
  // gRPC's errors reach the user as our own messages.
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverity::kFatal);
  try {
    return static_cast<int>(census::client::Main({argv, static_cast<size_t>(argc)}));
  } catch (const census::client::Error& error) {
    census::client::Warn(error.what());
    return static_cast<int>(error.exit());
  } catch (const std::exception& error) {
    census::client::Warn(error.what());
    return static_cast<int>(Exit::kBadInput);
  }
}
