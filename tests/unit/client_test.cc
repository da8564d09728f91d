#include <gmock/gmock.h>

#include "client/errors.h"
#include "client/project/bundle.h"
#include "client/project/config.h"
#include "client/project/licence.h"
#include "client/project/naming.h"
#include "client/project/text_file.h"
#include "client/report/document.h"
#include "proto/support/declaration_text.h"
#include "proto/support/words.h"
#include "server/core/arguments.h"
#include "tests/unit/scratch_test.h"
#include "tests/unit/text_proto.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class ClientTest : public ScratchTest {
 protected:
  static std::vector<std::string> Uploaded(const fs::path& path) {
    const Bundle bundle = Collect({.paths = {path}, .all = true});
    std::vector<std::string> paths;
    for (const v1::File& file : bundle.repositories.at(0).files()) paths.push_back(file.path());
    return paths;
  }

  auto Reading(std::string_view text) const {
    return [file = Write("census.toml", text)] { ReadConfig(file); };
  }
};

TEST_F(ClientTest, UploadsOnlyTheRepositorysOwnSources) {
  for (const char* name :
       {"repo/a.py", "repo/b.ipynb", "repo/notes.txt", "repo/weights.pt", "repo/out/c.py",
        "repo/sub/d.py", "repo/sub/scratch.py", "repo/env/pyvenv.cfg", "repo/env/bin/e.py",
        "repo/.ipynb_checkpoints/b.ipynb", "elsewhere/secret.py"}) {
    Write(name);
  }
  Write("repo/.gitignore", "out/\r\n");
  Write("repo/sub/.gitignore", "*.py\n!d.py\n");
  fs::create_symlink(folder_ / "elsewhere/secret.py", folder_ / "repo/leaves.py");
  fs::create_directory_symlink(folder_ / "elsewhere", folder_ / "repo/away");
  fs::create_directory_symlink("..", folder_ / "repo/sub/loop");
  fs::create_symlink("a.py", folder_ / "repo/stays.py");
  EXPECT_THAT(Uploaded(folder_ / "repo"), ElementsAre("a.py", "b.ipynb", "stays.py", "sub/d.py"));
}

TEST_F(ClientTest, AVirtualEnvironmentHidesOnlyWhatWasInstalledInIt) {
  for (const char* name :
       {"pyvenv.cfg", "bin/own.py", "net/pyvenv.cfg", "net/own.py", "net/lib/own.py",
        "net/src/blocks/own.py", "net/bin/activate_this.py", "net/share/tool/example.py",
        "net/lib/python3.12/site-packages/six.py", "net/src/clone/.git/HEAD",
        "net/src/clone/setup.py", "conda/conda-meta/history", "conda/lib/python3.12/os.py"}) {
    Write(std::string("repo/") + name);
  }
  EXPECT_THAT(Uploaded(folder_ / "repo"),
              ElementsAre("bin/own.py", "net/lib/own.py", "net/own.py", "net/src/blocks/own.py"));
}

TEST_F(ClientTest, AFileBringsOnlyWhatItImports) {
  Write("ops/kernels.py", "import helper\n");
  Write("helper.py");
  Write("unrelated.py");
  EXPECT_THAT(Uploaded(Write("model.py", "from ops import (\n    kernels,\n)\n")),
              ElementsAre("helper.py", "model.py", "ops/kernels.py"));
}

TEST_F(ClientTest, FoldersOfOneNameStayTwoRepositories) {
  const Bundle bundle =
      Collect({.paths = {Write("a/code/m.py").parent_path(), Write("b/code/m.py").parent_path()},
               .all = true});
  EXPECT_EQ(bundle.repositories.at(0).name(), "a/code");
  EXPECT_EQ(bundle.repositories.at(1).name(), "b/code");
}

TEST_F(ClientTest, ALicenceIsNamedOnlyIfItIsDeclaredOrAllOfItsTextIsThere) {
  const auto named = [&](const std::string& text) {
    Write("LICENSE.txt", text);
    return DetectLicence(folder_);
  };
  const std::string apache = ReadText(fs::path(CENSUS_SOURCE_DIR) / "LICENSE");
  EXPECT_EQ(named("Copyright (c) 2020 A Lab\r\n\r\n" + apache), "Apache-2.0");
  EXPECT_EQ(named(apache.substr(apache.find("Licensed under"))), "Apache-2.0");
  EXPECT_EQ(named("SPDX-License-Identifier: CC-BY-NC-4.0\n"), "CC-BY-NC-4.0");
  for (const std::string& other :
       {apache + "For research.", "Copyright 2020 A Lab, non-commercial\n" + apache,
        apache.substr(0, 2000), std::string("No name may serve to endorse or promote products")}) {
    EXPECT_EQ(named(other), "see LICENSE.txt");
  }
  Write("LICENSE-MODEL", "For research.");
  EXPECT_EQ(named(apache), "see LICENSE-MODEL");
}

TEST(Naming, TheWaysToWriteARemoteAreOne) {
  for (const char* url : {"https://a:b@Host.invalid/lab/net.git/", "git@host.invalid:Lab/net.git",
                          "ssh://git@host.invalid:22/lab/net"}) {
    EXPECT_EQ(CanonicalRemote(url), "host.invalid/lab/net");
  }
  for (const char* path : {"/srv/net.git", "../a:b", "file:///srv/net"})
    EXPECT_EQ(CanonicalRemote(path), "");
}

TEST_F(ClientTest, ATypoGetsItsLineAndTheNearestKey) {
  EXPECT_THAT(Reading("[[implementation]]\nsymbol = 'A'\nlicense = 'MIT'\n"),
              ThrowsMessage<Error>(
                  AllOf(HasSubstr("census.toml:3:"), HasSubstr("Did you mean 'licence'?"))));
  EXPECT_THAT(Reading("[[implementation]]\nsymbol = 'A'\ncall.x = { shap = [2] }\n"),
              ThrowsMessage<Error>(HasSubstr("Did you mean 'shape'?")));
  EXPECT_THAT(Reading("version = 2"), ThrowsMessage<Error>(HasSubstr("version = 1")));
}

TEST_F(ClientTest, WrittenArgumentsReadBackTheSameAndInOrder) {
  const auto member = Parse<v1::Member>(R"pb(
    arguments {
      init {
        name: "z"
        value { python: "1e-05" }
      }
      init {
        name: "mode"
        value { python: "'a \"b\"'" }
      }
      init {
        name: "flag"
        value { python: "False" }
      }
      init {
        name: "scale"
        value { python: "2.0" }
      }
      init {
        name: "config"
        value { python: "Config(a=8, b='c')" }
      }
      call {
        name: "*"
        value {
          tuple {
            items {
              array {
                shape: [ 2, 3 ]
                dtype: "int64"
              }
            }
            items { python: "None" }
          }
        }
      }
    }
  )pb");
  const Config config =
      ReadConfig(Write("census.toml", DeclarationText(member, Parse<v1::Source>("symbol: 'A'"))));
  EXPECT_EQ(ArgumentsIdentity(config.implementations.at(0).declaration.arguments()),
            ArgumentsIdentity(member.arguments()));
}

TEST_F(ClientTest, ShortTextsAreReadInEachEncoding) {
  using std::string_literals::operator""s;
  // By its language alone, ICU takes this for Latin-1.
  const std::string english = "On the origin of the attention in the work of Poincaré and the rest";
  const std::map<std::string, std::string> texts = {
      {"", ""},
      {"a=1\r\n", "a=1\n"},
      {english, english},
      {"\xEF\xBB\xBFé", "é"},
      {"1,Caf\xE9", "1,Café"},
      {"id,title\n1,Se\xF1or cr\xE8me\n", "id,title\n1,Señor crème\n"},
      {"\x93x\x94", "“x”"},
      {"\xFF\xFE\xE9\0"s, "é"},
      {"\xFE\xFF\0\xE9"s, "é"},
      {"i\0d\0,\0t\0i\0t\0l\0e\0"s, "id,title"}};
  for (const auto& [bytes, text] : texts) EXPECT_EQ(ReadText(Write("file", bytes)), text);
  EXPECT_THROW(ReadText(Write("file", "PK\3\4\0\0\0\0"s)), Error);
}

TEST(Config, StringsAreQuotedInOneStyle) {
  EXPECT_EQ(TomlString(""), R"("")");
  EXPECT_EQ(TomlString("plain"), R"("plain")");
  EXPECT_EQ(TomlString("é 'a' \"b\" \\ \x1b"), R"("é 'a' \"b\" \\ \u001B")");
}

TEST(Words, AnEnumIsSpokenWithoutItsPrefix) {
  EXPECT_EQ(Spoken(v1::OUTCOME_TIMED_OUT), "timed out");
  EXPECT_EQ(Spoken(v1::FINDING_KIND_STATEFUL), "stateful");
  EXPECT_EQ(Spoken(*v1::Outcome_descriptor(), 999), "");
}

TEST(Document, UserTextSteersNeitherATerminalNorMarkdown) {
  EXPECT_EQ(Printable("a\x1b[2Jb\u009bé"), "a\\x1b[2Jb\\x9bé");
  const Document markdown(Format::kMarkdown);
  EXPECT_EQ(markdown.Plain("<b>[x](y)"), R"(\<b\>\[x\](y))");
  EXPECT_EQ(markdown.Code("a`b"), "`` a`b ``");
}

TEST(Config, MalformedTomlIsAnErrorWhereTheLibraryWouldMisbehave) {
  for (const char* text : {"[&", "é", "init.a = 1 §"})
    EXPECT_THROW(ParseArguments(text, "here"), Error) << text;
}

}  // namespace
}  // namespace census::client
