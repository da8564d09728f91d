#include "server/daemon/logging.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/time/time.h>
#include <google/protobuf/json/json.h>
#include <google/protobuf/struct.pb.h>
#include <spdlog/sinks/callback_sink.h>
#include <spdlog/spdlog.h>

#include "proto/support/words.h"

namespace census {
namespace {

std::string JsonLine(std::string_view time, std::string_view level, std::string_view message) {
  google::protobuf::Struct object;
  const auto set = [&](std::string_view key, std::string_view value) {
    (*object.mutable_fields())[key].set_string_value(value);
  };
  using Pair = std::pair<std::string_view, std::string_view>;
  while (message.find('=') < message.find(' ')) {
    const auto [word, rest] = Pair(absl::StrSplit(message, absl::MaxSplits(' ', 1)));
    const auto [key, value] = Pair(absl::StrSplit(word, absl::MaxSplits('=', 1)));
    set(key, value);
    message = rest;
  }
  set("level", level);
  set("time", time);
  set("message", message);
  std::string line;
  google::protobuf::json::MessageToJsonString(object, &line).IgnoreError();
  return line + '\n';
}

}  // namespace

void ConfigureLogging(const std::string& level, bool json) {
  const auto write = [json](const spdlog::details::log_msg& entry) {
    const std::string time =
        absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::FromChrono(entry.time), absl::UTCTimeZone());
    const std::string severity = fmt::to_string(spdlog::level::to_string_view(entry.level));
    // It may quote submitted text, which must not forge a line or steer a terminal.
    const std::string message = Printable({entry.payload.data(), entry.payload.size()});
    const std::string line = json ? JsonLine(time, severity, message)
                                  : absl::StrCat(time, " ", severity, " ", message, "\n");
    std::ignore = std::fputs(line.c_str(), stderr);
  };
  spdlog::set_default_logger(spdlog::callback_logger_mt("censusd", write));
  spdlog::set_level(spdlog::level::from_str(level));
}

}  // namespace census
