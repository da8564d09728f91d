// Puts the API's messages into words, so that a report and a page say the same. The results are
// plain text: escape them for wherever they go.

#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "census/v1/census.pb.h"
#include "census/v1/correction.pb.h"
#include "census/v1/diff.pb.h"

namespace census {

inline constexpr std::string_view kMethodInBrief =
    "The members of a bucket take arrays of the same rank, kind and dtype, position by position, "
    "and got bit-identical inputs. Nothing is compared across buckets. A cluster's members gave "
    "the same values to six decimals. A family's members compute one function: in float64 and with "
    "the same weights, they agreed on every core probe. In a call, x:3/float/float32 is an array x "
    "of rank 3, kind float and dtype float32, and what follows a semicolon kept its default.";

// "7 implementations, 4 outputs, 1 family"
std::string Headline(const v1::Census& census);
// Who ran, when, and under which battery.
std::string Introduction(const v1::Census& census);
// What wasn't compared, and what else holds for the whole census, a sentence or two each.
std::vector<std::string> Remarks(const v1::Census& census);

// "3 implementations from 1 paper, 2 distinct outputs, 1 family"
std::string BucketCounts(const v1::Bucket& bucket);
// "3/float/float32[2,4,384]" becomes "arg 1: rank 3, kind float, dtype float32, shape [2,4,384]".
std::string BucketText(std::string_view key);
// Its size, and how far its members' values are apart.
std::string ClusterText(const v1::Cluster& cluster);
// The same under a family that has only `share` of its members.
std::string ClusterText(const v1::Cluster& cluster, int share);
std::string ValuesText(const google::protobuf::RepeatedField<double>& values,
                       const google::protobuf::RepeatedField<int32_t>& shape);

// "x:3/float/float32, H=2; mask=None": what was passed, and after the semicolon, the defaults.
std::string Signature(const google::protobuf::RepeatedPtrField<v1::Argument>& arguments);
// For each array among them, what Signature writes for it, and what that means.
std::vector<std::pair<std::string, std::string>> ArraysInWords(
    const google::protobuf::RepeatedPtrField<v1::Argument>& arguments);
// REPOSITORY/PATH:LINE
std::string PlaceOf(const v1::Source& source);
std::string ProfileText(const v1::Profile& profile);
// The exception and its message, on one line.
std::string Cause(const v1::Failure& failure);

// The gaps, the mismatch and the relation, as far as there are any.
std::string DifferenceText(const v1::Difference& difference);

// "qkv.weight in A is q.weight, k.weight, v.weight in B"
std::string CorrespondenceText(const v1::Correspondence& weights);

// "withdraw the member"
std::string RemedyText(const v1::Remedy& remedy);

std::string Date(const google::protobuf::Timestamp& time);
std::string OneLine(std::string text);

// proto3 JSON, with the protos' own field names, and with empty lists and zeros spelled out.
std::string JsonText(const google::protobuf::Message& message, bool one_line = false);

}  // namespace census
