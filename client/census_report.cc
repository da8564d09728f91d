#include "client/census_report.h"

#include <format>
#include <map>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/time/time.h>

#include "census/v1/service.pb.h"
#include "client/member_report.h"
#include "client/words.h"

namespace census::client {
namespace {

std::string Date(const google::protobuf::Timestamp& time) {
  return absl::FormatTime("%Y-%m-%d", absl::FromUnixSeconds(time.seconds()), absl::UTCTimeZone());
}

std::string ProfileText(const v1::Profile& profile, const Document& document) {
  return document.Plain(absl::StrCat("torch ", profile.torch_version(), " on ", profile.device(),
                                     " with ", profile.cpu_kernels(), " kernels"));
}

std::string Holding(int implementations, int papers) {
  return Count(implementations, "implementation") +
         (papers > 0 ? " from " + Count(papers, "paper") : "");
}

void WriteHeadline(const v1::Census& census, Document& document) {
  const v1::Summary& summary = census.summary();
  document.Heading(1, document.Plain(census.name()));
  const int without = summary.without_family_count();
  document.Paragraph(absl::StrCat(
      Count(summary.implementation_count(), "implementation"), ", ",
      Count(summary.output_count(), "output"), ", ", Count(summary.family_count(), "computation"),
      without > 0 ? absl::StrCat(" (and ", without, " without a family)") : "", "."));
  document.Paragraph(absl::StrCat(Count(summary.implementation_count(), "implementation"), " from ",
                                  Count(summary.paper_count(), "paper"), " and ",
                                  Count(summary.repository_count(), "repository", "repositories"),
                                  " ran on shared inputs (census ", Date(census.update_time()),
                                  ", battery ", document.Code(census.battery()), "), and gave ",
                                  Count(summary.output_count(), "distinct output"), " across ",
                                  Count(summary.bucket_count(), "bucket"), "."));
  document.Paragraph(
      "The members of a bucket take arrays of the same rank, kind and dtype, position by position, "
      "and got bit-identical inputs. Nothing is compared across buckets. A cluster's members gave "
      "the same values to six decimals. A family's members are one computation: in float64 and "
      "with "
      "the same weights, they agreed on every core probe.");
  if (census.profiles_size() > 1) {
    document.Paragraph(absl::StrCat("This census spans ", census.profiles_size(),
                                    " profiles. Float32 digests depend on the profile, so equal "
                                    "code may be in several clusters."));
  }
}

void WriteTallies(const v1::Census& census, Document& document) {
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
          absl::StrCat(raised ? document.Plain(tally.exception()) : Spoken(tally.outcome()), " ",
                       tally.count()));
    }
  }
  document.Item(0, failed == 0
                       ? "Every implementation that was examined ran."
                       : absl::StrCat(Count(failed, "more implementation"), " did not run (",
                                      absl::StrJoin(reasons, ", "), ")."));
  document.Item(0, fixture_only == 0
                       ? "Every one that ran took an array argument."
                       : absl::StrCat(fixture_only, " more ran without any array argument."));
  document.Item(0, undigested == 0 ? "Every output was digested."
                                   : absl::StrCat(undigested, " more returned nothing to digest."));
  if (const int classes = census.summary().class_count(); classes > 0) {
    document.Item(0, absl::StrCat("Tagged class: ", Count(classes, "member"),
                                  ", built with seeded weights and called in evaluation mode. "
                                  "Their outputs also depend on the initialisation."));
  }
  if (census.profiles_size() == 1) {
    document.Item(0, absl::StrCat("All ran with ", ProfileText(census.profiles(0), document), "."));
  }
}

// "3/float/float32[2,4,384]" becomes "arg 1: rank 3, kind float, dtype float32, shape [2,4,384]".
std::string BucketText(std::string_view key) {
  std::vector<std::string> arguments;
  for (size_t start = 0; start < key.size();) {
    const size_t stop = std::min(key.find_first_of(",[", start), key.size());
    const size_t end = key.substr(stop).starts_with('[') ? key.find(']', stop) + 1 : stop;
    std::vector<std::string_view> parts = absl::StrSplit(key.substr(start, stop - start), '/');
    parts.resize(3);
    arguments.push_back(absl::StrCat("arg ", arguments.size() + 1, ": rank ", parts[0], ", kind ",
                                     parts[1], ", dtype ", parts[2], end > stop ? ", shape " : "",
                                     key.substr(stop, end - stop)));
    start = std::max(end, stop) + 1;
  }
  return absl::StrJoin(arguments, " · ");
}

std::string ValuesText(const v1::Cluster& cluster) {
  int64_t elements = 1;
  for (const int size : cluster.shape()) elements *= size;
  return absl::StrCat("[", absl::StrJoin(cluster.values(), ", "),
                      elements > cluster.values_size() ? ", …]" : "]");
}

void WriteCluster(const v1::Cluster& cluster, bool name_profile, int depth, Document& document) {
  std::string head = absl::StrCat("Cluster ", document.Code(cluster.digest()), ": ",
                                  Holding(cluster.implementation_count(), cluster.paper_count()));
  if (cluster.implementation_count() > 1) {
    head += cluster.largest_difference() == 0
                ? ", recorded values identical"
                : std::format(", largest difference {:.2g}", cluster.largest_difference());
  }
  if (name_profile) absl::StrAppend(&head, " (", ProfileText(cluster.profile(), document), ")");
  document.Item(depth, head);
  document.Detail(depth, document.Code(ValuesText(cluster)));
  document.Detail(depth, document.Plain(absl::StrCat("shape ", ShapeText(cluster.shape()), " · ",
                                                     cluster.dtype(), " · ", cluster.container())));
  for (const v1::Member& member : cluster.members()) WriteMember(member, depth + 1, document);
}

void WriteFamilies(const v1::Bucket& bucket, Document& document) {
  std::map<std::string, const v1::Member*> members;
  for (const v1::Cluster& cluster : bucket.clusters()) {
    for (const v1::Member& member : cluster.members()) members[member.id()] = &member;
  }
  for (const v1::Family& family : bucket.families()) {
    document.Item(
        0, absl::StrCat("Family ", document.Code(family.id()),
                        family.reference().empty() ? "" : ", ", document.Plain(family.reference()),
                        ": ", Count(family.implementation_count(), "implementation"), ", ",
                        Count(family.output_count(), "output")));
    for (const std::string& id : family.member_ids()) {
      const v1::Member& member = *members.at(id);
      document.Detail(0, absl::StrCat(document.Code(PlaceOf(member.sources(0))),
                                      member.reference() == family.reference()
                                          ? ""
                                          : " (not that reference at other sizes)"));
    }
    if (!family.disagreements().empty()) {
      document.Detail(0, "they disagree on these extra probes: " +
                             document.Plain(absl::StrJoin(family.disagreements(), ", ")));
    }
  }
}

void WriteBucket(const v1::Census& census, int index, Document& document) {
  const v1::Bucket& bucket = census.buckets(index);
  document.Heading(2, absl::StrCat("Bucket ", index + 1, " of ", census.buckets_size(), ": ",
                                   document.Plain(BucketText(bucket.key()))));
  document.Paragraph(absl::StrCat(Holding(bucket.implementation_count(), bucket.paper_count()),
                                  ", ", Count(bucket.clusters_size(), "distinct output"), ", ",
                                  Count(bucket.families_size(), "computation"), "."));
  WriteFamilies(bucket, document);
  document.Paragraph("Clusters, largest first, each with its first 8 values:");
  for (const v1::Cluster& cluster : bucket.clusters()) {
    WriteCluster(cluster, census.profiles_size() > 1, 0, document);
  }
}

}  // namespace

std::string CensusReport(const v1::Census& census, Format format) {
  if (format == Format::kJson) return JsonText(census);
  Document document(format);
  WriteHeadline(census, document);
  WriteTallies(census, document);
  for (int i = 0; i < census.buckets_size(); ++i) WriteBucket(census, i, document);
  if (!census.not_compared().empty()) document.Heading(2, "Not compared");
  for (const v1::Member& member : census.not_compared()) WriteMember(member, 0, document);
  document.Paragraph(document.Plain(census.caveat()) +
                     " Code that several papers hold counts as one implementation.");
  return document.text();
}

std::string ListReport(std::span<const v1::CensusEntry> entries, Format format) {
  if (format == Format::kJson) {
    v1::ListCensusesResponse list;
    list.mutable_censuses()->Add(entries.begin(), entries.end());
    return JsonText(list);
  }
  Document document(format);
  if (entries.empty()) document.Paragraph("There is no census yet. Start one with census submit.");
  for (const v1::CensusEntry& entry : entries) {
    document.Item(
        0,
        absl::StrCat(document.Code(entry.name()), ": ", entry.implementation_count(), " of ",
                     entry.examined_count(), " compared, ", Count(entry.output_count(), "output"),
                     ", ", Count(entry.family_count(), "computation"), " (",
                     Date(entry.update_time()), ", battery ", document.Code(entry.battery()), ")"));
  }
  return document.text();
}

}  // namespace census::client
