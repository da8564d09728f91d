#include "client/report/census_report.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "client/report/csv_report.h"
#include "client/report/member_report.h"
#include "proto/support/overview.h"
#include "proto/support/phrases.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

void WriteCluster(const v1::Cluster& cluster, bool name_profile, int depth, Document& document) {
  std::string head =
      absl::StrCat("Cluster ", document.Code(cluster.digest()), ": ", ClusterText(cluster));
  if (name_profile)
    absl::StrAppend(&head, " (", document.Plain(ProfileText(cluster.profile())), ")");
  document.Item(depth, head);
  document.Detail(depth, document.Code(ValuesText(cluster.values(), cluster.shape())));
  document.Detail(depth, document.Plain(absl::StrCat("shape ", ShapeText(cluster.shape()), " · ",
                                                     cluster.dtype(), " · ", cluster.container())));
  for (const v1::Member& member : cluster.members()) WriteMember(member, depth + 1, document);
}

void WriteFamily(const RankedFamily& ranked, bool name_bucket, Document& document) {
  const v1::Family& family = *ranked.family;
  document.Item(0, absl::StrCat(Count(family.implementation_count(), "implementation"), ": ",
                                document.Plain(NameOf(family))));
  if (const std::string nearest = NearestText(family); !nearest.empty())
    document.Detail(0, document.Plain(nearest));
  document.Detail(0, absl::StrCat(family.has_traits() ? TraitsText(family.traits()) + " · " : "",
                                  "family ", document.Code(family.id()),
                                  name_bucket ? absl::StrCat(" in bucket ", ranked.bucket) : "",
                                  ", ", Count(family.output_count(), "output")));
  for (const v1::Member* member : ranked.members) {
    document.Detail(0, absl::StrCat(document.Code(PlaceOf(member->sources(0))),
                                    member->reference() == family.reference()
                                        ? ""
                                        : " (not that reference at other sizes)"));
  }
  if (!family.disagreements().empty()) {
    document.Detail(0, "they disagree on these extra probes: " +
                           document.Plain(absl::StrJoin(family.disagreements(), ", ")));
  }
}

void WriteFindings(const v1::Census& census, Document& document) {
  const auto findings = FindingsOf(census);
  if (!findings.empty()) document.Heading(2, "Findings");
  for (const auto& [kind, all] : findings) {
    document.Item(
        0, absl::StrCat(Count(static_cast<int>(all.size()), "implementation"), ": ", Spoken(kind)));
    for (const auto& [member, finding] : all) {
      document.Detail(0, absl::StrCat(document.Code(PlaceOf(member->sources(0))), ": ",
                                      document.Plain(finding->evidence())));
    }
  }
}

void WriteBucket(const v1::Census& census, int index, Document& document) {
  const v1::Bucket& bucket = census.buckets(index);
  document.Heading(2, absl::StrCat("Bucket ", index + 1, " of ", census.buckets_size(), ": ",
                                   document.Plain(BucketText(bucket.key()))));
  document.Paragraph(BucketCounts(bucket) +
                     ". Clusters, largest first, each with its first 8 values:");
  for (const v1::Cluster& cluster : bucket.clusters()) {
    WriteCluster(cluster, census.profiles_size() > 1, 0, document);
  }
}

}  // namespace

std::string CensusReport(const v1::Census& census, Format format) {
  if (format == Format::kJson) return JsonText(census);
  Document document(format);
  document.Heading(1, document.Plain(census.name()));
  document.Paragraph(Headline(census) + ".");
  document.Paragraph(document.Plain(Answer(census)));
  const std::vector<RankedFamily> families = RankFamilies(census);
  if (!families.empty()) document.Heading(2, "Families");
  for (const RankedFamily& family : families)
    WriteFamily(family, census.buckets_size() > 1, document);
  WriteFindings(census, document);

  document.Heading(2, "Method");
  document.Paragraph(document.Plain(Introduction(census)));
  document.Paragraph(kMethodInBrief);
  for (const std::string& remark : Remarks(census)) document.Item(0, document.Plain(remark));
  for (int i = 0; i < census.buckets_size(); ++i) WriteBucket(census, i, document);
  if (!census.not_compared().empty()) document.Heading(2, "Not compared");
  for (const v1::Member& member : census.not_compared()) WriteMember(member, 0, document);
  document.Paragraph(document.Plain(census.caveat()) +
                     " Code that several papers hold counts as one implementation.");
  return document.text();
}

std::string ListReport(const v1::ListCensusesResponse& list, Format format) {
  if (format == Format::kJson) return JsonText(list);
  if (format == Format::kCsv) return ListCsv(list);
  Document document(format);
  if (list.censuses().empty())
    document.Paragraph("No census was found. Start one with census submit.");
  for (const v1::CensusEntry& entry : list.censuses()) {
    document.Item(
        0,
        absl::StrCat(document.Code(entry.name()), ": ", entry.implementation_count(), " of ",
                     entry.examined_count(), " compared, ", Count(entry.output_count(), "output"),
                     ", ", Count(entry.family_count(), "family", "families"), " (",
                     Date(entry.update_time()), ", battery ", document.Code(entry.battery()), ")"));
  }
  return document.text();
}

}  // namespace census::client
