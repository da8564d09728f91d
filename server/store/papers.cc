#include "server/store/papers.h"

#include "server/core/papers.h"

namespace census {

absl::Status Papers::Import(const v1::ImportPapersRequest& request) {
  return database_.Write([&](Transaction& sql) {
    for (const v1::Paper& paper : request.papers()) {
      // So that it gets a new number.
      sql.Execute("DELETE FROM papers WHERE key = ?", PaperKey(paper.id()));
      sql.Execute("INSERT INTO papers (key, paper) VALUES (?, ?)", PaperKey(paper.id()), paper);
    }
  });
}

absl::StatusOr<v1::Paper> Papers::Get(const std::string& id) {
  return database_.Read([&](Transaction& sql) {
    v1::Paper paper;
    paper.set_id(id);
    if (const auto imported =
            sql.Find<v1::Paper>("SELECT paper FROM papers WHERE key = ?", PaperKey(id)))
      AddTitle(*imported, paper);
    return paper;
  });
}

void Papers::AddTitle(const v1::Paper& imported, v1::Paper& paper) {
  paper.set_title(imported.title());
  paper.set_origin(imported.origin());
}

}  // namespace census
