#include "server/store/sql/database.h"

#include <exception>
#include <nlohmann/json.hpp>

#include <absl/strings/str_cat.h>

#include "server/core/overload.h"

namespace census {
namespace {

constexpr absl::Duration kFullDiskDelay = absl::Seconds(5);

struct Aborted : std::exception {
  explicit Aborted(absl::Status cause) : status(std::move(cause)) {}
  absl::Status status;
};

}  // namespace

void Abort(absl::Status status) { throw Aborted(std::move(status)); }

absl::Status CatchAbort(absl::FunctionRef<void()> body) {
  try {
    body();
    return absl::OkStatus();
  } catch (const Aborted& aborted) {
    return aborted.status;
  }
}

absl::Status StoreIsFull() {
  return Overloaded(
      "the server's disk is full. Nothing is lost, and work goes on once there is room",
      kFullDiskDelay);
}

std::string JsonList(const std::set<std::string>& texts) { return nlohmann::json(texts).dump(); }

std::string Transaction::InList(std::string_view mark) const {
  return dialect() == Dialect::kSqlite
             ? absl::StrCat(" IN (SELECT value FROM json_each(", mark, "))")
             : absl::StrCat(" = ANY (ARRAY(SELECT json_array_elements_text(", mark, "::json)))");
}

void Rows::ParseInto(int column, google::protobuf::MessageLite& message) const {
  if (!message.ParseFromString(source_->Bytes(column))) {
    Abort(absl::DataLossError(absl::StrCat("store: a damaged ", message.GetTypeName())));
  }
}

void Transaction::Lock(const std::vector<std::string>& names) {
  if (access_ == Access::kWrite) return;
  if (locks_.any()) Abort(absl::InternalError("store: a transaction locked twice"));
  for (const std::string& name : names) locks_.set(StripeOf(name));
  connection_.Lock(locks_);
}

bool Transaction::Holds(std::string_view name) const {
  return access_ == Access::kWrite || locks_.test(StripeOf(name));
}

}  // namespace census
