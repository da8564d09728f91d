#pragma once

#include <map>
#include <string>
#include <vector>

#include "census/v1/census.pb.h"
#include "client/report/document.h"

namespace census::client {

// A list item with the member's sources and arguments, and why it wasn't compared, if it wasn't.
void WriteMember(const v1::Member& member, int depth, Document& document);

// What its family computes, as details of that item.
void WriteDescription(const v1::Member& member, int depth, Document& document);

// Each under its census's name, with its digest and its description.
void WriteMembers(const google::protobuf::RepeatedPtrField<v1::Member>& members,
                  Document& document);

// By the reason, the kinds of finding whose self-checks could not run.
std::map<std::string, std::vector<v1::FindingKind>> NotChecked(const v1::Member& member);

// One line for a finished job.
std::string ResultLine(const v1::Member& member);

}  // namespace census::client
