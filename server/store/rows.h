// What several parts of the store read in the same way. The functions abort the transaction with
// NOT_FOUND and a message for users, where they can't answer.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/core/messages.h"
#include "server/store/sql/database.h"

namespace census {

google::protobuf::Timestamp Now();

absl::Status NoSuchMember(const std::string& id);

// Both without the sources.
std::optional<wire::Result> FindMember(Transaction& sql, const std::string& id);
wire::Result RequireMember(Transaction& sql, const std::string& id);

// From the columns source and papers.paper.
v1::Source SourceAt(const Rows& rows);
void SortSources(v1::Member& member);

// Adds the current sources, with imported titles.
wire::Result WithSources(Transaction& sql, wire::Result result);

// From the column `result`, with their sources.
std::vector<wire::Result> ReadMembers(Transaction& sql, Rows rows);

// The present members, with their sources, in two statements however many there are.
std::vector<wire::Result> ReadCensus(Transaction& sql, const v1::CensusEntry& census);

// From the columns name, battery, update_time.
v1::CensusEntry CensusEntryAt(const Rows& rows);

// The SQL for a census's name in lower case.
std::string_view LowerName(const Transaction& sql);

// The name may be in any letter case, where that is unambiguous. An empty battery means the one
// that the census was last updated under.
v1::CensusEntry ResolveCensus(Transaction& sql, const std::string& name,
                              const std::string& battery);

}  // namespace census
