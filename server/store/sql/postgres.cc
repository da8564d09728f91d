#include "server/store/sql/postgres.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <atomic>
#include <thread>
#include <vector>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include "server/core/outage.h"
#include "server/core/status_macros.h"
#include "server/ipc/descriptor.h"
#include "server/store/sql/postgres_connection.h"

namespace census {
namespace {

constexpr int kReconnectPauseMs = 500;
// A busy machine can keep a thread waiting between two statements.
constexpr absl::Duration kLeastStallTimeout = absl::Seconds(5);

using OwnedConnection = std::unique_ptr<PostgresConnection>;

// Places for connections, which are made as they are needed. Thread-safe.
class Places {
 public:
  explicit Places(int count) : free_(count) {}

  // Waits for a place. It may be empty.
  OwnedConnection Take() {
    const auto any = [this]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return !free_.empty(); };
    const absl::MutexLock lock(mutex_, absl::Condition(&any));
    OwnedConnection connection = std::move(free_.back());
    free_.pop_back();
    return connection;
  }

  void Return(OwnedConnection connection) {
    const absl::MutexLock lock(mutex_);
    // PostgreSQL may allow no further connection, so an empty place is taken last.
    const auto place = connection ? free_.end() : free_.begin();
    free_.insert(place, std::move(connection));
  }

 private:
  absl::Mutex mutex_;
  std::vector<OwnedConnection> free_ ABSL_GUARDED_BY(mutex_);
};

class Postgres final : public Database {
 public:
  explicit Postgres(const PostgresOptions& options)
      : options_(options), places_(options.connections) {}

  Dialect dialect() const override { return Dialect::kPostgres; }

  absl::Status StartListening() {
    return CatchAbort(
        [&] { listener_ = std::jthread(std::bind_front(&Postgres::RelayRings, this), Listen()); });
  }

 private:
  OwnedConnection Connect() const {
    return std::make_unique<PostgresConnection>(options_.url,
                                                std::max(options_.lease, kLeastStallTimeout));
  }

  OwnedConnection Listen() const {
    OwnedConnection connection = Connect();
    connection->Listen();
    return connection;
  }

  void RelayRings(const std::stop_token& stop, OwnedConnection connection) {
    const Descriptor stopped(eventfd(0, EFD_CLOEXEC));
    const std::stop_callback wake(stop, [&] { eventfd_write(stopped.get(), 1); });
    const auto relay = [&] {
      if (!connection) {
        connection = Listen();
        // Any of them may have rung meanwhile.
        Notify(Stripes().set());
      }
      Notify(connection->AwaitNotifications(stopped.get()));
    };
    while (!stop.stop_requested()) {
      if (CatchAbort(relay).ok()) continue;
      connection.reset();
      pollfd pause{.fd = stopped.get(), .events = POLLIN};
      poll(&pause, 1, kReconnectPauseMs);
    }
  }

  absl::Status Run(Access access, absl::FunctionRef<void(Transaction&)> body) override {
    Places& places = access == Access::kLease ? place_for_leases_ : places_;
    OwnedConnection connection = places.Take();
    const absl::Cleanup give_back = [&] { places.Return(std::move(connection)); };
    const absl::Status status = CatchAbort([&] {
      // An idle connection may have died long ago, which says nothing about a new one.
      if (!connection || !CatchAbort([&] { connection->Begin(access); }).ok()) {
        connection.reset();
        connection = Connect();
        connection->Begin(access);
      }
      Transaction sql(*connection, access);
      body(sql);
      connection->Commit(sql.notified());
    });
    const auto roll_back = [&] { connection->ExecuteScript("ROLLBACK"); };
    if (!status.ok() && connection && (IsOutage(status) || !CatchAbort(roll_back).ok()))
      connection.reset();
    return Report(status);
  }

  // Callers, who may not have shown a token yet, don't learn where the store is.
  absl::Status Report(const absl::Status& status) {
    const bool is_away = IsOutage(status);
    if (was_away_.exchange(is_away) != is_away) {
      is_away ? spdlog::error("the store is away: {}", status.message())
              : spdlog::info("the store is back");
    }
    return is_away ? Outage() : status;
  }

  const PostgresOptions options_;
  Places places_;
  // However busy the others are, leases are renewed.
  Places place_for_leases_{1};
  std::atomic<bool> was_away_ = false;
  std::jthread listener_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> OpenPostgres(const PostgresOptions& options) {
  ASSIGN_OR_RETURN(const std::string name, DescribePostgres(options.url));
  auto database = std::make_unique<Postgres>(options);
  if (const absl::Status status = database->StartListening(); !status.ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot open the store ", name, ": ", status.message()));
  }
  return database;
}

}  // namespace census
