#include "client/check/lock.h"

#include <gmock/gmock.h>

#include "client/errors.h"
#include "server/core/papers.h"
#include "tests/unit/text_proto.h"

namespace census::client {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

// With every field, and no more digits than a lock keeps.
constexpr const char* kRecord = R"pb(
  code_sha: "abc"
  base {
    init {
      name: "dim"
      value { python: "12" rule: "width" }
      origin: ORIGIN_FITTED
      default_value: "512"
    }
    call {
      name: "*"
      value {
        tuple {
          items {
            array {
              shape: [ 3, 5 ]
              dtype: "float32"
            }
          }
          items { python: "" }
        }
      }
    }
    sizes { key: "width" value: 12 }
  }
  observations {
    probe { name: "base" }
    showings {
      aspect: ASPECT_OUTPUT
      form: "f"
      condensed: true
      readings {
        label: "the result"
        scale: 1
        sums: [ 0.12345678901, -0.0 ]
        noise: 1.234e-16
        non_finite: 2
      }
    }
    showings {
      aspect: ASPECT_INITIALISATION
      drew_random_numbers: true
      readings {
        label: "fc.weight"
        scale: 1e-300
        shape: 3
        values: [ nan, -inf ]
        statistics { mean: 0.5 standard_error: 0.01 }
      }
    }
    showings {
      aspect: ASPECT_GRADIENT
      condensed: true
      readings {}
    }
    checkpoint { name: "fc.weight" shape: 3 fill: FILL_POSITIVE tied_to: "größe" }
    layout: "l"
  }
  observations {
    probe {
      name: "a \"b\"\n"
      sizes { key: "" value: 1 }
      init {
        name: "config.depth"
        value { python: "'x'" }
      }
      calls {
        method: "step"
        sizes { key: "length" value: 1 }
      }
      calls {}
      inputs: INPUTS_OUTLIERS
      precision: PRECISION_BFLOAT16
      evaluation_only: true
      needs: "init.bias"
      declared: true
    }
    showings { aspect: ASPECT_PRECISION error: inf has_large_scores: true }
    showings {
      aspect: ASPECT_TRAINING
      condensed: true
      refusal {
        stage: STAGE_CALL
        exception: "E"
        location { line: 3 }
      }
    }
  }
  defaults { key: "init.config" value: "None" }
  defaults { key: "init.config.depth" value: "'a\\n'" }
  findings: "ignores argument mask"
  fitted {
    init {
      name: "dim"
      value { python: "8" }
    }
  }
)pb";

Lock LockOf(const v1::Record& record) {
  const auto identity =
      Parse<v1::Declaration>(R"(path: "a \"b\"/é.py" symbol: "Layer" label: "2")");
  return {.battery = "b",
          .implementations = {
              {NameOf(identity), {.identity = identity, .code_sha = "abc", .record = record}}}};
}

TEST(Lock, GivesBackAllOfARecord) {
  const auto record = Parse<v1::Record>(kRecord);
  const Lock read = ParseLock(LockText(LockOf(record)), "census.lock");
  const Locked& locked = read.implementations.at("a \"b\"/é.py:Layer#2");
  EXPECT_EQ(locked.record.value_or(v1::Record()).DebugString(), record.DebugString());
}

TEST(Lock, NamesTheLineOfAnUnknownKey) {
  std::string text = LockText(LockOf(Parse<v1::Record>(kRecord)));
  text.replace(text.find("noise"), 1, "v");
  EXPECT_THAT(
      [&] { ParseLock(text, "census.lock"); },
      ThrowsMessage<Error>(testing::ContainsRegex("census.lock:[0-9]+: unknown key 'voise'")));
}

TEST(Lock, KeepsApprovedNumbersButNotANanThatIsMended) {
  const auto approved = Parse<v1::Record>(kRecord);
  v1::Record fresh = approved;
  const auto reading = [&] {
    return fresh.mutable_observations(0)->mutable_showings(0)->mutable_readings(0);
  };
  reading()->set_sums(1, 1e-17);
  KeepNumbers(approved, fresh);
  EXPECT_EQ(reading()->sums(1), 0);
  reading()->set_non_finite(0);
  KeepNumbers(approved, fresh);
  EXPECT_EQ(reading()->non_finite(), 0);
}

TEST(Lock, BeforeAConflictHadTheAncestorsLinesOrElseOurs) {
  EXPECT_THAT(BeforeConflicts("a\n<<<<<<< HEAD\nb\n=======\nc\n>>>>>>> x\nd\n"),
              HasSubstr("a\nb\nd\n"));
  EXPECT_THAT(BeforeConflicts("a\n<<<<<<< HEAD\nb\n||||||| 1\no\n=======\nc\n>>>>>>> x\nd\n"),
              HasSubstr("a\no\nd\n"));
}

TEST(PaperKey, IsTheSameForTheSpellingsOfOneId) {
  for (const char* id : {"arXiv:1706.03762", "arxiv.org/pdf/1706.03762v2.pdf",
                         "https://arxiv.org/abs/1706.03762v7", " 1706.03762"})
    EXPECT_EQ(PaperKey(id), "1706.03762");
  EXPECT_EQ(PaperKey("DOI:10.1109/CVPR.2016.90"), "10.1109/cvpr.2016.90");
  EXPECT_EQ(PaperKey("yolov3"), "yolov3");
}

}  // namespace
}  // namespace census::client
