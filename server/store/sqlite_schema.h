// The first step makes an SQLite store of version 2, the first that was released, and each later
// one the next version. Never edit a released step: add one, and its twin in postgres_schema.h.
// Each BLOB other than a chunk is the message that its comment names.

#pragma once

#include <array>

namespace census {

inline constexpr int kFirstSqliteVersion = 2;
inline constexpr std::array kSqliteSteps = {R"sql(
  CREATE TABLE chunks (sha256 TEXT PRIMARY KEY, data BLOB NOT NULL);
  CREATE TABLE files (
    sha256 TEXT PRIMARY KEY,
    chunks TEXT NOT NULL,      -- their hashes in order, end to end
    upload_time INTEGER NOT NULL DEFAULT 0  -- as update_time
  );

  CREATE TABLE submissions (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    submitter TEXT NOT NULL,
    request_id TEXT NOT NULL,
    ended INTEGER NOT NULL,
    submission BLOB NOT NULL   -- Submission
  );
  CREATE UNIQUE INDEX submissions_by_request ON submissions (submitter, request_id)
    WHERE request_id != '';
  CREATE INDEX submissions_unfinished ON submissions (number) WHERE ended = 0;
  CREATE INDEX submissions_unfinished_by_submitter ON submissions (submitter) WHERE ended = 0;
  CREATE TABLE requests (
    submission INTEGER PRIMARY KEY REFERENCES submissions,
    request BLOB NOT NULL      -- SubmitRequest
  );

  -- Unfinished jobs only.
  CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    submission INTEGER NOT NULL REFERENCES submissions,
    job BLOB NOT NULL          -- Job
  );
  CREATE INDEX jobs_by_submission ON jobs (submission);

  CREATE TABLE cache (key TEXT PRIMARY KEY, result BLOB NOT NULL);  -- Result
  CREATE TABLE scans (key TEXT PRIMARY KEY, scanned BLOB NOT NULL); -- Scanned
  CREATE TABLE probe_values (id INTEGER PRIMARY KEY, data BLOB NOT NULL);  -- ProbeValues

  CREATE TABLE censuses (
    name TEXT NOT NULL,
    battery TEXT NOT NULL,
    update_time INTEGER NOT NULL,  -- microseconds since 1970
    PRIMARY KEY (name, battery)
  );
  CREATE INDEX censuses_in_any_case ON censuses (lower(name));

  CREATE TABLE members (
    id TEXT PRIMARY KEY,
    census TEXT NOT NULL,
    battery TEXT NOT NULL,
    code_sha TEXT NOT NULL,
    cluster TEXT NOT NULL,     -- this and the next are empty unless it was compared
    digest TEXT NOT NULL,
    family TEXT NOT NULL,      -- may be empty
    withdrawn INTEGER NOT NULL,
    present INTEGER NOT NULL,  -- some current source holds it, and it is not withdrawn
    result BLOB NOT NULL       -- Result
  );
  CREATE INDEX members_by_census ON members (census, battery, id, cluster, family) WHERE present = 1;
  CREATE INDEX members_by_cluster ON members (cluster, id);
  CREATE INDEX members_by_digest ON members (digest, id);
  CREATE INDEX members_by_family ON members (family, id);
  CREATE INDEX members_by_code ON members (code_sha, id);

  -- Superseded rows stay, as history.
  CREATE TABLE sources (
    key TEXT NOT NULL,         -- a hash of the census, the battery and what identifies a source
    submission INTEGER NOT NULL REFERENCES submissions,
    member TEXT NOT NULL REFERENCES members,
    present INTEGER NOT NULL,
    repository TEXT NOT NULL,
    paper TEXT NOT NULL,       -- its PaperKey, or empty
    source BLOB NOT NULL,      -- Source
    job BLOB NOT NULL,         -- Job, to run it again
    PRIMARY KEY (key, submission, member)
  );
  CREATE INDEX sources_by_member ON sources (member, present);
  CREATE INDEX sources_by_submission ON sources (submission);
  CREATE INDEX sources_by_key ON sources (key) WHERE present = 1;
  CREATE INDEX sources_by_repository ON sources (repository, member) WHERE present = 1;
  CREATE INDEX sources_by_paper ON sources (paper, member) WHERE present = 1;

  CREATE TABLE papers (
    number INTEGER PRIMARY KEY AUTOINCREMENT,  -- rises with each import
    key TEXT NOT NULL UNIQUE,
    paper BLOB NOT NULL        -- Paper, as imported
  );

  CREATE TABLE corrections (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    request_id TEXT NOT NULL,
    member TEXT NOT NULL,      -- may be empty
    state INTEGER NOT NULL,    -- CorrectionState
    correction BLOB NOT NULL,  -- Correction
    submitter TEXT NOT NULL DEFAULT ''
  );
  CREATE UNIQUE INDEX corrections_by_request ON corrections (submitter, request_id)
    WHERE request_id != '';
  CREATE INDEX corrections_by_member ON corrections (member);
  -- The accepted ones. Of those that apply to a source, the last wins.
  CREATE TABLE paper_changes (
    id INTEGER PRIMARY KEY,
    member TEXT NOT NULL REFERENCES members,
    change BLOB NOT NULL       -- PaperChange
  );
  CREATE INDEX paper_changes_by_member ON paper_changes (member);

  CREATE TABLE events (
    cursor INTEGER PRIMARY KEY AUTOINCREMENT,
    topic TEXT NOT NULL,       -- submission/ID or census/NAME
    event BLOB NOT NULL        -- WatchSubmissionResponse or WatchCensusResponse
  );
  CREATE INDEX events_by_topic ON events (topic, cursor);

  -- Revoked ones stay, so that a server which has had a token is never open again.
  CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    sha256 TEXT UNIQUE,        -- of its secret; NULL once it is revoked
    token BLOB NOT NULL        -- Token
  );
)sql",
                                            R"sql(
  -- Who has sent a file, and so may use it. A file goes with its last row here.
  CREATE TABLE uploads (
    submitter TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    size INTEGER NOT NULL,
    upload_time INTEGER NOT NULL,
    kept INTEGER NOT NULL,     -- one of the submitter's submissions needs it
    PRIMARY KEY (submitter, sha256)
  );
  CREATE INDEX uploads_by_file ON uploads (sha256);
  CREATE INDEX uploads_expiring ON uploads (upload_time) WHERE kept = 0;
  ALTER TABLE files DROP COLUMN upload_time;
  ALTER TABLE chunks ADD COLUMN upload_time INTEGER NOT NULL DEFAULT 0;
  -- The hashes, end to end, of the files that its scan found a use for.
  ALTER TABLE requests ADD COLUMN needed TEXT NOT NULL DEFAULT '';
  CREATE INDEX submissions_by_submitter ON submissions (submitter, number);

  -- Their keys depend on the release, so none would be found again.
  DELETE FROM cache;
  DELETE FROM scans;
  ALTER TABLE cache ADD COLUMN code_sha TEXT NOT NULL DEFAULT '';
  -- For a comparison's fit, which expires as its files do. Otherwise 0.
  ALTER TABLE cache ADD COLUMN put_time INTEGER NOT NULL DEFAULT 0;
  CREATE INDEX cache_expiring ON cache (put_time) WHERE put_time > 0;
  ALTER TABLE probe_values ADD COLUMN code_sha TEXT NOT NULL DEFAULT '';

  CREATE TABLE repositories (
    submitter TEXT NOT NULL,
    name TEXT NOT NULL,
    identity TEXT NOT NULL,    -- may be empty
    PRIMARY KEY (submitter, name)
  );
  CREATE INDEX repositories_by_identity ON repositories (submitter, identity);
  ALTER TABLE sources ADD COLUMN ref TEXT NOT NULL DEFAULT '';
  CREATE INDEX sources_by_ref ON sources (repository, ref, present);
  CREATE TABLE surveys (
    submitter TEXT NOT NULL,
    repository TEXT NOT NULL,
    ref TEXT NOT NULL,
    submission INTEGER NOT NULL REFERENCES submissions,
    survey BLOB NOT NULL,      -- Survey
    PRIMARY KEY (submitter, repository, ref, submission)
  );
  CREATE INDEX surveys_by_submission ON surveys (submission);

  -- A bit for each FindingKind that it has.
  ALTER TABLE members ADD COLUMN findings INTEGER NOT NULL DEFAULT 0;
  CREATE INDEX members_with_findings ON members (id, findings) WHERE findings != 0;
)sql"};

}  // namespace census
