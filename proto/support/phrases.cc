#include "proto/support/phrases.h"

#include <format>
#include <stdexcept>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/time/time.h>
#include <google/protobuf/json/json.h>

#include "proto/support/words.h"

namespace census {
namespace {

std::string KindOf(const std::string& dtype) {
  if (dtype == "bool") return dtype;
  return dtype.find("int") != std::string::npos ? "int" : "float";
}

std::string Holding(int implementations, int papers) {
  return Count(implementations, "implementation") +
         (papers > 0 ? " from " + Count(papers, "paper") : "");
}

std::string Spread(const v1::Cluster& cluster) {
  if (cluster.implementation_count() == 1) return "";
  if (cluster.largest_difference() == 0) return ", recorded values identical";
  return std::format(", largest difference {:.2g}", cluster.largest_difference());
}

std::string ValueText(const v1::Value& value) {
  if (value.has_array()) {
    const v1::Array& array = value.array();
    return absl::StrCat(array.shape_size(), "/", KindOf(array.dtype()), "/", array.dtype());
  }
  if (!value.has_tuple()) return value.python();
  const auto append = [](std::string* out, const v1::Value& item) { *out += ValueText(item); };
  return absl::StrCat("(", absl::StrJoin(value.tuple().items(), ", ", append), ")");
}

void AddArrays(const std::string& name, const v1::Value& value,
               std::vector<std::pair<std::string, std::string>>& arrays) {
  for (int index = 0; const v1::Value& item : value.tuple().items())
    AddArrays(absl::StrCat(name, "[", index++, "]"), item, arrays);
  if (!value.has_array()) return;
  const v1::Array& array = value.array();
  arrays.emplace_back(absl::StrCat(name, ":", ValueText(value)),
                      absl::StrCat("an array with ", Count(array.shape_size(), "axis", "axes"),
                                   ", of kind ", KindOf(array.dtype()), " and dtype ",
                                   array.dtype(), ". Its shape was ", ShapeText(array.shape())));
}

std::string RelationText(const v1::Difference& difference) {
  switch (difference.relation()) {
    case v1::RELATION_KIND_FACTOR:
      return std::format("B is A times a constant factor, {:.6g}", difference.relation_value());
    case v1::RELATION_KIND_OFFSET:
      return std::format("B is A plus a constant offset, {:.6g}", difference.relation_value());
    case v1::RELATION_KIND_PERMUTATION:
      return "B is a permutation of A: the same values in another order";
    default:
      return "";
  }
}

std::vector<std::string> TallyRemarks(const v1::Census& census) {
  std::vector<std::string> reasons;
  int failed = 0;
  int fixture_only = 0;
  int undigested = 0;
  for (const v1::Tally& tally : census.not_compared_tallies()) {
    if (tally.outcome() == v1::OUTCOME_FIXTURE_ONLY) {
      fixture_only += tally.count();
    } else if (tally.outcome() == v1::OUTCOME_UNDIGESTED) {
      undigested += tally.count();
    } else {
      failed += tally.count();
      const bool raised = !tally.exception().empty();
      reasons.push_back(
          absl::StrCat(raised ? tally.exception() : Spoken(tally.outcome()), " ", tally.count()));
    }
  }
  return {failed == 0 ? "Every implementation that was examined ran."
                      : absl::StrCat(Count(failed, "more implementation"), " did not run (",
                                     absl::StrJoin(reasons, ", "), ")."),
          fixture_only == 0 ? "Every one that ran took an array argument."
                            : absl::StrCat(fixture_only, " more ran without any array argument."),
          undigested == 0 ? "Every output was digested."
                          : absl::StrCat(undigested, " more returned nothing to digest.")};
}

}  // namespace

std::string Headline(const v1::Census& census) {
  const v1::Summary& summary = census.summary();
  const int without = summary.without_family_count();
  return absl::StrCat(Count(summary.implementation_count(), "implementation"), ", ",
                      Count(summary.output_count(), "output"), ", ",
                      Count(summary.family_count(), "family", "families"),
                      without > 0 ? absl::StrCat(" (and ", without, " without a family)") : "");
}

std::string Introduction(const v1::Census& census) {
  const v1::Summary& summary = census.summary();
  return absl::StrCat(Count(summary.implementation_count(), "implementation"), " from ",
                      Count(summary.paper_count(), "paper"), " and ",
                      Count(summary.repository_count(), "repository", "repositories"),
                      " ran on shared inputs (census ", Date(census.update_time()), ", battery ",
                      census.battery(), "), and gave ",
                      Count(summary.output_count(), "distinct output"), " across ",
                      Count(summary.bucket_count(), "bucket"), ".");
}

std::vector<std::string> Remarks(const v1::Census& census) {
  std::vector<std::string> remarks = TallyRemarks(census);
  if (const int classes = census.summary().class_count(); classes > 0) {
    remarks.push_back(absl::StrCat("Tagged class: ", Count(classes, "member"),
                                   ", built with seeded weights and called in evaluation mode. "
                                   "Their outputs also depend on the initialisation."));
  }
  if (census.profiles_size() == 1) {
    remarks.push_back(absl::StrCat("All ran with ", ProfileText(census.profiles(0)), "."));
  } else if (census.profiles_size() > 1) {
    remarks.push_back(absl::StrCat("This census spans ", census.profiles_size(),
                                   " profiles. Float32 digests depend on the profile, so equal "
                                   "code may be in several clusters."));
  }
  return remarks;
}

std::string BucketCounts(const v1::Bucket& bucket) {
  return absl::StrCat(Holding(bucket.implementation_count(), bucket.paper_count()), ", ",
                      Count(bucket.clusters_size(), "distinct output"), ", ",
                      Count(bucket.families_size(), "family", "families"));
}

std::string BucketText(std::string_view key) {
  std::vector<std::string> arguments;
  for (size_t start = 0; start < key.size();) {
    // As in "2/float/float32[2,4].sigmoid", where the shape and the range may be absent.
    const size_t stop = std::min(key.find_first_of(",[.", start), key.size());
    const size_t shaped = key.substr(stop).starts_with('[') ? key.find(']', stop) + 1 : stop;
    const size_t end = std::min(key.find(',', std::max(shaped, stop)), key.size());
    std::vector<std::string_view> parts = absl::StrSplit(key.substr(start, stop - start), '/');
    parts.resize(3);
    std::string& text =
        arguments.emplace_back(absl::StrCat("arg ", arguments.size() + 1, ": rank ", parts[0],
                                            ", kind ", parts[1], ", dtype ", parts[2]));
    if (shaped > stop) absl::StrAppend(&text, ", shape ", key.substr(stop, shaped - stop));
    if (shaped >= stop && end > shaped)
      absl::StrAppend(&text, ", through ", key.substr(shaped, end - shaped));
    start = end + 1;
  }
  return absl::StrJoin(arguments, " · ");
}

std::string ClusterText(const v1::Cluster& cluster) {
  return Holding(cluster.implementation_count(), cluster.paper_count()) + Spread(cluster);
}

std::string ClusterText(const v1::Cluster& cluster, int share) {
  if (share == cluster.implementation_count()) return ClusterText(cluster);
  const int papers = cluster.paper_count();
  return absl::StrCat(Count(share, "implementation"), " here. The cluster has ",
                      cluster.implementation_count() - share, " more elsewhere",
                      papers > 0 ? absl::StrCat(", ", Count(papers, "paper"), " in all") : "",
                      Spread(cluster));
}

std::string ValuesText(const google::protobuf::RepeatedField<double>& values,
                       const google::protobuf::RepeatedField<int32_t>& shape) {
  int64_t elements = 1;
  for (const int size : shape) elements *= size;
  return absl::StrCat("[", absl::StrJoin(values, ", "), elements > values.size() ? ", …]" : "]");
}

std::string Signature(const google::protobuf::RepeatedPtrField<v1::Argument>& arguments) {
  std::vector<std::string> passed;
  std::vector<std::string> defaults;
  for (const v1::Argument& argument : arguments) {
    (argument.origin() == v1::ORIGIN_DEFAULT ? defaults : passed)
        .push_back(absl::StrCat(argument.name(), argument.value().has_python() ? "=" : ":",
                                ValueText(argument.value())));
  }
  return absl::StrCat(absl::StrJoin(passed, ", "), passed.empty() || defaults.empty() ? "" : "; ",
                      absl::StrJoin(defaults, ", "));
}

std::vector<std::pair<std::string, std::string>> ArraysInWords(
    const google::protobuf::RepeatedPtrField<v1::Argument>& arguments) {
  std::vector<std::pair<std::string, std::string>> arrays;
  for (const v1::Argument& argument : arguments)
    AddArrays(argument.name(), argument.value(), arrays);
  return arrays;
}

std::string PlaceOf(const v1::Source& source) {
  return Place(absl::StrCat(source.repository(), "/", source.path()), source.line());
}

std::string ProfileText(const v1::Profile& profile) {
  return absl::StrCat("torch ", profile.torch_version(), " on ", profile.device(), " with ",
                      profile.cpu_kernels(), " kernels");
}

std::string DifferenceText(const v1::Difference& difference) {
  std::vector<std::string> facts;
  if (difference.largest_absolute_gap() > 0) {
    facts.push_back(std::format("the largest gap is {:.2g} absolute and {:.2g} relative",
                                difference.largest_absolute_gap(),
                                difference.largest_relative_gap()));
  }
  for (const std::string& fact : {difference.mismatch(), RelationText(difference)}) {
    if (!fact.empty()) facts.push_back(fact);
  }
  return absl::StrJoin(facts, "; ");
}

std::string CorrespondenceText(const v1::Correspondence& weights) {
  return absl::StrCat(absl::StrJoin(weights.a(), ", "), " in A ",
                      weights.a_size() == 1 ? "is " : "are ", absl::StrJoin(weights.b(), ", "),
                      " in B");
}

std::string RemedyText(const v1::Remedy& remedy) {
  if (remedy.has_withdrawal()) return "withdraw the member";
  if (remedy.has_paper_change()) {
    const v1::PaperChange& change = remedy.paper_change();
    const v1::Paper& paper = change.paper();
    return absl::StrCat(paper.id().empty() ? "remove its paper" : "change its paper to ",
                        paper.id(),
                        paper.title().empty() ? "" : absl::StrCat(" “", paper.title(), "”"),
                        change.repository().empty() ? "" : " in ", change.repository());
  }
  std::vector<std::string> changes;
  const v1::Arguments& arguments = remedy.rerun().arguments();
  for (const auto& [part, list] :
       {std::pair("init.", &arguments.init()), std::pair("call.", &arguments.call())}) {
    for (const v1::Argument& argument : *list) {
      const v1::Value& value = argument.value();
      changes.push_back(absl::StrCat(part, argument.name(), " = ", ValueText(value),
                                     value.has_array() ? ShapeText(value.array().shape()) : ""));
    }
  }
  return remedy.has_rerun() ? "rerun it with " + absl::StrJoin(changes, ", ") : "change nothing";
}

std::string Date(const google::protobuf::Timestamp& time) {
  return absl::FormatTime("%Y-%m-%d", absl::FromUnixSeconds(time.seconds()), absl::UTCTimeZone());
}

std::string OneLine(std::string text) {
  text = absl::StrReplaceAll(text, {{"\n", " "}, {"\t", " "}});
  absl::RemoveExtraAsciiWhitespace(&text);
  return text;
}

std::string Cause(const v1::Failure& failure) {
  const bool both = !failure.exception().empty() && !failure.message().empty();
  return absl::StrCat(failure.exception(), both ? ": " : "", OneLine(failure.message()));
}

std::string JsonText(const google::protobuf::Message& message, bool one_line) {
  google::protobuf::json::PrintOptions options;
  options.add_whitespace = !one_line;
  options.preserve_proto_field_names = true;
  options.always_print_fields_with_no_presence = true;
  std::string text;
  const absl::Status status = google::protobuf::json::MessageToJsonString(message, &text, options);
  if (!status.ok()) throw std::runtime_error(status.ToString());
  return PrintableJson(text);
}

}  // namespace census
