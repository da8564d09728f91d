#include "server/daemon/logging.h"

#include <absl/strings/str_split.h>
#include <absl/time/time.h>
#include <google/protobuf/json/json.h>
#include <google/protobuf/struct.pb.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "proto/support/words.h"

namespace census {
namespace {

// A message may quote submitted text, which must not forge a line or steer a terminal.
std::string MessageOf(const spdlog::details::log_msg& entry) {
  return Printable({entry.payload.data(), entry.payload.size()});
}

class TextFormatter final : public spdlog::formatter {
 public:
  void format(const spdlog::details::log_msg& entry, spdlog::memory_buf_t& out) override {
    const std::string message = MessageOf(entry);
    spdlog::details::log_msg escaped = entry;
    escaped.payload = message;
    pattern_.format(escaped, out);
  }

  std::unique_ptr<spdlog::formatter> clone() const override {
    return std::make_unique<TextFormatter>();
  }

 private:
  spdlog::pattern_formatter pattern_{"%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc};
};

class JsonFormatter final : public spdlog::formatter {
 public:
  void format(const spdlog::details::log_msg& entry, spdlog::memory_buf_t& out) override {
    google::protobuf::Struct object;
    const auto set = [&](std::string_view key, std::string_view value) {
      (*object.mutable_fields())[key].set_string_value(value);
    };
    using Pair = std::pair<std::string_view, std::string_view>;
    const std::string text = MessageOf(entry);
    std::string_view message = text;
    while (message.find('=') < message.find(' ')) {
      const auto [word, rest] = Pair(absl::StrSplit(message, absl::MaxSplits(' ', 1)));
      const auto [key, value] = Pair(absl::StrSplit(word, absl::MaxSplits('=', 1)));
      set(key, value);
      message = rest;
    }
    const auto level = spdlog::level::to_string_view(entry.level);
    set("level", {level.data(), level.size()});
    set("time", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::FromChrono(entry.time),
                                 absl::UTCTimeZone()));
    set("message", message);
    std::string line;
    google::protobuf::json::MessageToJsonString(object, &line).IgnoreError();
    out.append(line + '\n');
  }

  std::unique_ptr<spdlog::formatter> clone() const override {
    return std::make_unique<JsonFormatter>();
  }
};

}  // namespace

void ConfigureLogging(const std::string& level, bool json) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("censusd"));
  spdlog::set_level(spdlog::level::from_str(level));
  if (json) {
    spdlog::set_formatter(std::make_unique<JsonFormatter>());
  } else {
    spdlog::set_formatter(std::make_unique<TextFormatter>());
  }
}

}  // namespace census
