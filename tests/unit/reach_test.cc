#include "client/project/reach.h"

#include <gmock/gmock.h>

namespace census::client {
namespace {

using testing::ElementsAre;

// Those that reach lib/helpers.py, but for itself.
std::set<std::string> Reaching(std::map<std::string, std::string> sources,
                               std::string_view before = "") {
  sources.emplace("lib/helpers.py", "def gain(x):\n    return x\n");
  std::map<std::string, Outline> files;
  for (const auto& [path, text] : sources) files[path] = OutlineOf(text);
  std::set<std::string> paths = FilesReaching({{"lib/helpers.py", OutlineOf(before)}}, files);
  paths.erase("lib/helpers.py");
  return paths;
}

TEST(Reach, FollowsEachWayToImport) {
  for (const char* text : {
           "from lib.helpers import gain\ngain(1)",
           "from .helpers import gain as g\ng(1)",
           "from helpers import (\n  other,  # one (of two)\n  gain,\n)\ngain(1)",
           "from . helpers import other, \\\r\n  gain\r\ngain(1)",
           "from .helpers import *",
           "from . import helpers\ngetattr(helpers, name)",
           "import os, lib.helpers as h\nh.gain(1)",
           "import lib\nlib.helpers.gain(1)",
           "def f():\n    from lib.helpers import gain; return gain(1)",
           "try: from lib.helpers import gain\nexcept ImportError: pass\ngain(1)",
           "from lib.helpers import gain\nglobals()['ga' + 'in']",
           "\uFEFFfrom lib.helpers import gain\ngain(1)",
       }) {
    EXPECT_THAT(Reaching({{"lib/user.py", text}}), ElementsAre("lib/user.py")) << text;
  }
}

TEST(Reach, APackagePassesOnOnlyTheNamesThatItTookFromThere) {
  EXPECT_THAT(
      Reaching({{"lib/__init__.py",
                 "from .helpers import gain as g\nfrom .rest import other\n__all__ = [\n  'g',\n]"},
                {"lib/rest.py", "def other(): pass"},
                {"top/__init__.py", "from lib import *"},
                {"a.py", "from top import g\nclass A: g"},
                {"b.py", "from lib import other\nother()"},
                {"c.py", "from a import A\nA()"},
                {"d.py", "import torch.lib\ntorch.lib"}}),
      ElementsAre("a.py", "c.py"));
}

TEST(Reach, TheRootPackageMayHaveAnyName) {
  EXPECT_THAT(Reaching({{"__init__.py", "from .lib.helpers import gain"},
                        {"a.py", "from anything import gain\ngain(1)"},
                        {"x/b.py", "from .. import gain\ngain(1)"}}),
              ElementsAre("a.py", "x/b.py"));
}

TEST(Reach, AModuleBesideAnAffectedOneIsNotAffected) {
  EXPECT_THAT(Reaching({{"top/__init__.py", "from lib.helpers import *"},
                        {"top/tools.py", ""},
                        {"top/gain.py", ""},
                        {"a.py", "from top import tools\ntools.f()"},
                        {"b.py", "from top import gain\ngain(1)"}}),
              ElementsAre("b.py", "top/__init__.py"));
}

TEST(Reach, ANamesakeInAnotherPackageIsNotTheModule) {
  EXPECT_THAT(Reaching({{"other/helpers.py", ""},
                        {"other/a.py", "from .helpers import gain\ngain(1)"},
                        {"b.py", "from other.helpers import gain\ngain(1)"}}),
              ElementsAre());
}

TEST(Reach, AStarTakesWhatEitherVersionExports) {
  EXPECT_THAT(Reaching({{"lib/helpers.py", "__all__ = ['gain']"},
                        {"a.py", "from lib.helpers import *\ngain(1)"},
                        {"b.py", "from lib.helpers import *\ngone(1)"},
                        {"c.py", "from lib.helpers import *\nother(1)"}},
                       "__all__ = ['gain', 'gone']"),
              ElementsAre("a.py", "b.py"));
}

TEST(Outline, HasABlockForEachTopLevelStatement) {
  const Outline outline = OutlineOf(
      "import a.b\nX: int = 1\n@wrap\nclass C(\n  B,\n):\n  \"\"\"\ntext = 1\n\"\"\"\n\n# end\n"
      "try:\n  Y = 2\nexcept E:\n  from m import Z\n");
  std::vector<std::tuple<Words, int, int>> blocks;
  blocks.reserve(outline.blocks.size());
  for (const Outline::Block& block : outline.blocks)
    blocks.emplace_back(block.names, block.first_line, block.last_line);
  using testing::FieldsAre;
  EXPECT_THAT(blocks, ElementsAre(FieldsAre(Words{"a"}, 1, 1), FieldsAre(Words{"X"}, 2, 2),
                                  FieldsAre(Words{"C"}, 3, 9), FieldsAre(Words{"Y", "Z"}, 12, 15)));
}

}  // namespace
}  // namespace census::client
