// Only command_line.cc includes this, since CLI11 is slow to compile.

#pragma once

#include <cmath>
#include <map>

#include <CLI/CLI.hpp>
#include <absl/strings/ascii.h>
#include <absl/time/clock.h>
#include <google/protobuf/util/time_util.h>

#include "client/cli/commands.h"
#include "client/errors.h"

namespace census::client {

inline constexpr const char* kDefaultServer = "127.0.0.1:7410";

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

  CLI::Option* AddCount(Text flag, Text help, int least,
                        const std::function<void(const int&)>& set) {
    return app_.add_option_function<int>(flag, set, help)
        ->check(CLI::Range(least, std::numeric_limits<int>::max()).description(""));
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
    TlsOptions& tls = options_.tls;
    app_.add_option("--ca", tls.ca, "Use TLS, and trust this PEM authority")
        ->type_name("FILE")
        ->envname("CENSUS_CA");
    CLI::Option* certificate =
        app_.add_option("--cert", tls.certificate, "The client's PEM certificate, for mutual TLS")
            ->type_name("FILE")
            ->envname("CENSUS_CERT");
    certificate->needs(app_.add_option("--key", tls.key, "Its PEM key")
                           ->type_name("FILE")
                           ->envname("CENSUS_KEY")
                           ->needs(certificate));
    app_.add_flag("--tls", tls.forced, "Use TLS also on loopback")->envname("CENSUS_TLS");
    app_.add_flag("--plaintext", tls.plaintext, "Use no TLS, also beyond loopback")
        ->envname("CENSUS_PLAINTEXT");
    return WithDeadline();
  }

  Command& WithData(Text help) {
    Add("--data", help, [&options = options_](Text folder) {
      options.data = folder;
    })->type_name("DIR");
    return *this;
  }

  Command& WithStore(Text help) {
    app_.add_option("--store", options_.store, help)->type_name("URL");
    return *this;
  }

  // For what can be done to a store whether or not a server is running on it.
  Command& WithServerOrData() {
    app_.parse_complete_callback([&options = options_] {
      if (options.data && !options.store.empty())
        throw BadInput("give --data or --store, not both");
      // A store that is named wins over CENSUS_SERVER.
      if (options.data || !options.store.empty()) options.server.clear();
      if (options.server.empty() && !options.data) options.data.emplace();
    });
    return WithServerOrPrivate("HOST:PORT or unix:PATH")
        .WithData(
            "Or a server's data folder, which needs no token; by default, that of `census serve`")
        .WithStore("Or a PostgreSQL store, which needs none either");
  }

  Command& WithServer() {
    app_.preparse_callback(
        [&options = options_](size_t /*words*/) { options.server = kDefaultServer; });
    return WithServerOrPrivate(std::string("HOST:PORT or unix:PATH; by default, ") +
                               kDefaultServer);
  }

  Command& WithPythonPath() {
    app_.add_option("--python-path", options_.python_path,
                    "Folders with packages besides the active environment's, separated by ':'")
        ->allow_extra_args(false)
        ->delimiter(':')
        ->check(CLI::ExistingDirectory);
    return *this;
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
    Add("--repository", "Its name; by default, the one that it had, or its folder's",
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
    WithNames();
    // After --name and --all, since options are evaluated in the order in which they were added.
    app_.add_option_function<std::vector<std::string>>(
            "--alias",
            [&selection = options_.selection](const std::vector<std::string>& given) {
              AddAliases(given, selection);
            },
            "Another spelling that enters the same census, where * is any text; may repeat")
        ->allow_extra_args(false)
        ->type_name("[NAME=]PATTERN");
    return WithConfig().WithOrigin().WithFormats();
  }

  Command& WithRepro(std::filesystem::path& file) {
    app_.add_option("--repro", file, "Write a PyTorch script that shows the first difference")
        ->type_name("FILE");
    return *this;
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

}  // namespace census::client
