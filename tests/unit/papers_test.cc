#include "server/core/papers.h"

#include <gtest/gtest.h>

namespace census {
namespace {

TEST(PaperKey, IsTheSameForEachWayToWriteAnId) {
  for (const char* id :
       {"arXiv:1706.03762v7", "https://arxiv.org/abs/1706.03762/", "arxiv.org/html/1706.03762v2",
        "https://www.arxiv.org/pdf/1706.03762v1.pdf?download=1", "arxiv.org/abs/1706.03762#top",
        "https://doi.org/10.48550/arXiv.1706.03762"}) {
    EXPECT_EQ(PaperKey(id), "1706.03762") << id;
  }
  EXPECT_EQ(PaperKey("hep-th/9901001v2"), "hep-th/9901001");
  EXPECT_EQ(PaperKey("http://dx.doi.org/10.1000%2FAb"), "10.1000/ab");
}

TEST(PaperKey, KeepsWhatOnlyLooksLikeAVersionOrAQuery) {
  for (const char* id : {"10.1000/netv2", "10.1/a?b", "report-v2"}) EXPECT_EQ(PaperKey(id), id);
}

}  // namespace
}  // namespace census
