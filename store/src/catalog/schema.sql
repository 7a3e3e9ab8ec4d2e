-- Times are microseconds since 1970 UTC. Money is nano-dollars.

-- After a week, one row stands for the commits of an hour.
CREATE TABLE commits (
    id           INTEGER PRIMARY KEY,
    committed_at INTEGER NOT NULL,
    newest_step  INTEGER,           -- of this commit and all before it
    read_since   INTEGER,           -- the oldest step of the latest run that read any
    next_arrival INTEGER NOT NULL,
    accepted     INTEGER NOT NULL,
    duplicates   INTEGER NOT NULL,
    rejected     INTEGER NOT NULL
) STRICT;

CREATE TABLE files (
    path         TEXT PRIMARY KEY,
    kind         TEXT NOT NULL,
    tier         TEXT NOT NULL,
    first_commit INTEGER NOT NULL,
    last_commit  INTEGER NOT NULL,
    level        INTEGER NOT NULL,  -- how often its rows have been merged
    summed       TEXT NOT NULL,     -- JSON: which of its commits can no longer be told apart
    row_count    INTEGER NOT NULL,
    bytes        INTEGER NOT NULL,
    min_ts       INTEGER NOT NULL,
    max_ts       INTEGER NOT NULL,
    untimed      INTEGER NOT NULL,  -- records with no timestamp of their own
    coverage     TEXT NOT NULL,     -- JSON: the ranges that hold the other records' own timestamps
    checksums    BLOB NOT NULL      -- of each 256 KiB: the low 32 bits of its XXH3, little-endian
) STRICT;
CREATE INDEX files_by_kind ON files (kind, last_commit);

-- Storage outside the data folder. A file whose path starts with one of these names is in that place.
CREATE TABLE locations (
    name  TEXT PRIMARY KEY,
    place TEXT NOT NULL
) STRICT;

-- They no longer count, and are kept until no query can still be reading them.
CREATE TABLE discarded_files (
    path         TEXT PRIMARY KEY,
    discarded_at INTEGER NOT NULL
) STRICT;

-- Records that history lacks, and that a person chose to go on without.
CREATE TABLE gaps (
    commit_id    INTEGER NOT NULL,
    recorded_at  INTEGER NOT NULL,
    source       TEXT NOT NULL,
    cause        TEXT NOT NULL,
    first_offset INTEGER,
    last_offset  INTEGER,
    description  TEXT NOT NULL
) STRICT;

-- The commits that decisions have seen. Merging keeps history readable as of each.
CREATE TABLE pins (
    commit_id INTEGER PRIMARY KEY,
    clock     INTEGER NOT NULL      -- the earliest now() of those decisions
) STRICT;

-- The user's views and metrics that the dataflow keeps. One that changes, or misses a commit, gets a new row.
CREATE TABLE kept_views (
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    file          TEXT NOT NULL UNIQUE,
    fingerprint   INTEGER NOT NULL,
    after_commit  INTEGER NOT NULL, -- the dataflow has made its panes for every later commit
    filled_commit INTEGER,          -- from this one on, they cover the earlier commits too
    failure       TEXT
) STRICT;

CREATE TABLE positions (
    key  TEXT PRIMARY KEY,
    mark TEXT NOT NULL              -- JSON
) STRICT;

-- Spans that were acknowledged, and wait for the rest of their trace.
CREATE TABLE waiting_spans (
    fingerprint BLOB NOT NULL UNIQUE,
    work        TEXT NOT NULL       -- JSON
) STRICT;

-- The shape and labels of recent traces, in the order that they came.
CREATE TABLE trace_nodes (
    place    INTEGER PRIMARY KEY,   -- of its last node, among all that were stored
    noted_at INTEGER NOT NULL,
    nodes    BLOB NOT NULL          -- JSON, compressed with zstd
) STRICT;
CREATE INDEX trace_nodes_by_time ON trace_nodes (noted_at);

CREATE TABLE rejection_counts (
    commit_id  INTEGER NOT NULL,
    day        INTEGER NOT NULL,
    source     TEXT NOT NULL,
    cause      TEXT NOT NULL,
    records    INTEGER NOT NULL,
    kept       INTEGER NOT NULL,    -- how many of them are in `rejected`
    kept_bytes INTEGER NOT NULL
) STRICT;

-- Requests to control, and its answers, until whoever asked has read them.
CREATE TABLE inbox (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    asked_at INTEGER NOT NULL,
    request  TEXT NOT NULL,         -- JSON
    answer   TEXT                   -- JSON
) STRICT;

-- A split is served only until its lease ends.
CREATE TABLE leases (
    suggestion_id TEXT PRIMARY KEY,
    until         INTEGER NOT NULL
) STRICT;

-- What is wrong at present, so that it is told once.
CREATE TABLE conditions (
    kind       TEXT NOT NULL,
    key        TEXT NOT NULL,
    first_seen INTEGER NOT NULL,
    last_seen  INTEGER NOT NULL,
    is_told    INTEGER NOT NULL,
    PRIMARY KEY (kind, key)
) STRICT;

-- Each row that a monitor still returns, with its alert.
CREATE TABLE open_alerts (
    monitor TEXT NOT NULL,
    key     TEXT NOT NULL,
    alert   INTEGER NOT NULL REFERENCES journal,
    PRIMARY KEY (monitor, key)
) STRICT;

CREATE TABLE deliveries (
    alert        INTEGER NOT NULL REFERENCES journal,
    channel      TEXT NOT NULL,
    attempts     INTEGER NOT NULL,
    delivered_at INTEGER,
    error        TEXT,
    PRIMARY KEY (alert, channel)
) STRICT;

-- What the reflector found when it last looked.
CREATE TABLE last_findings (
    id       INTEGER PRIMARY KEY CHECK (id = 1),
    found_at INTEGER NOT NULL,
    findings TEXT NOT NULL          -- JSON
) STRICT;

-- Each lesson as it stands. The journal has each change of its status.
CREATE TABLE lessons (
    id       TEXT PRIMARY KEY,
    revision INTEGER NOT NULL,      -- higher than any other when it was last written
    state    TEXT NOT NULL          -- JSON
) STRICT;
CREATE INDEX lessons_by_revision ON lessons (revision);

-- The episodes that can be recalled. One that changes gets a new number.
CREATE TABLE memories (
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    session_id TEXT NOT NULL UNIQUE,
    ended_at   INTEGER NOT NULL,
    value      REAL NOT NULL,
    valued_at  INTEGER NOT NULL,
    fades_at   INTEGER NOT NULL,    -- the largest integer for one that is kept
    embeddings TEXT NOT NULL,       -- the model that made the vector
    memory     TEXT NOT NULL,       -- JSON
    vector     BLOB NOT NULL
) STRICT;
CREATE INDEX memories_by_fading ON memories (fades_at);
CREATE INDEX memories_by_end ON memories (ended_at);

-- What each session recalled, or would have but for its arm.
CREATE TABLE servings (
    session_id   TEXT NOT NULL,
    memory       TEXT NOT NULL,
    is_lesson    INTEGER NOT NULL,
    was_withheld INTEGER NOT NULL,
    similarity   REAL NOT NULL,
    context      REAL NOT NULL,
    age_days     REAL NOT NULL,
    served_at    INTEGER NOT NULL,
    due_at       INTEGER,           -- when its session is looked at next; NULL once it is judged
    was_useful   INTEGER,
    PRIMARY KEY (session_id, is_lesson, memory)
) STRICT;
CREATE INDEX servings_by_due ON servings (due_at, served_at);

CREATE TABLE model_scores (
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    session_id TEXT NOT NULL UNIQUE,
    agent      TEXT NOT NULL,
    score      REAL NOT NULL,
    evaluator  INTEGER REFERENCES journal,   -- NULL for a classifier that has not been measured
    auc        REAL,
    scored_at  INTEGER NOT NULL
) STRICT;
CREATE INDEX model_scores_by_agent ON model_scores (agent, scored_at);

-- Single numbers, such as whether the pipeline is catching up and how far retention has deleted.
CREATE TABLE notes (
    key   TEXT PRIMARY KEY,
    value INTEGER NOT NULL
) STRICT;

-- The journal is append-only, and so is every table below it. Each row names its entry, so
-- any of them can be read as it stood when a decision was made.
CREATE TABLE journal (
    entry      INTEGER PRIMARY KEY,
    written_at INTEGER NOT NULL,
    kind       TEXT NOT NULL,
    subject    TEXT NOT NULL,
    person     TEXT,                -- NULL for what rrsi did by itself
    config_id  INTEGER REFERENCES configs,
    body       TEXT NOT NULL        -- JSON
) STRICT;
CREATE INDEX journal_by_subject ON journal (subject);
CREATE INDEX journal_by_kind ON journal (kind, entry);

-- A whole config as JSON, with the SQL of its anchors. One from format 7 has its lookup tables in it too.
CREATE TABLE configs (
    id     INTEGER PRIMARY KEY,
    json   TEXT NOT NULL,
    tables TEXT NOT NULL DEFAULT '{}'   -- JSON: the digest of each lookup table, by its name
) STRICT;

-- Each version of a lookup table that a decision has seen.
CREATE TABLE lookup_tables (
    digest  TEXT PRIMARY KEY,
    content BLOB NOT NULL           -- JSON, compressed with zstd
) STRICT;

-- One row for each time that a suggestion was decided, short of the checks during its rollout.
CREATE TABLE suggestions (
    entry         INTEGER NOT NULL REFERENCES journal,
    id            TEXT NOT NULL,
    created_at    INTEGER NOT NULL,
    source        TEXT NOT NULL,
    agent         TEXT NOT NULL,
    target_module TEXT NOT NULL,
    action        TEXT NOT NULL,
    parameters    TEXT NOT NULL,
    old_values    TEXT NOT NULL,
    "trigger"     TEXT NOT NULL,
    expected_gain TEXT NOT NULL,
    risk          TEXT NOT NULL,
    verification  TEXT NOT NULL,
    justification TEXT NOT NULL,
    base_version  TEXT,
    high_risk     INTEGER NOT NULL,
    decision      TEXT NOT NULL,
    approved_by   TEXT,
    kind          TEXT NOT NULL,    -- config, lesson or tuning
    PRIMARY KEY (id, entry)
) STRICT;

CREATE TABLE verdicts (
    entry         INTEGER NOT NULL REFERENCES journal,
    suggestion_id TEXT NOT NULL,
    stage         TEXT NOT NULL,
    anchor        TEXT NOT NULL,
    outcome       TEXT NOT NULL,
    reason        TEXT NOT NULL,
    evidence      TEXT NOT NULL,
    retry_at      INTEGER,
    shadow        INTEGER NOT NULL
) STRICT;

CREATE TABLE refinement_ledger (
    entry          INTEGER NOT NULL REFERENCES journal,
    suggestion_id  TEXT NOT NULL,
    booked_at      INTEGER NOT NULL,
    budget         TEXT NOT NULL,
    cost_nanos     INTEGER NOT NULL,
    cpu_hours      REAL NOT NULL,
    peak_memory_gb REAL NOT NULL,
    network_gb     REAL NOT NULL,
    api_calls      REAL NOT NULL
) STRICT;

-- One row for each state that a rollout has been in.
CREATE TABLE rollouts (
    entry         INTEGER NOT NULL REFERENCES journal,
    suggestion_id TEXT NOT NULL,
    agent         TEXT NOT NULL,
    version       TEXT NOT NULL,
    started_at    INTEGER,
    ended_at      INTEGER,
    reason        TEXT NOT NULL,
    status        TEXT NOT NULL,
    phase         TEXT NOT NULL,
    PRIMARY KEY (suggestion_id, entry)
) STRICT;

CREATE TABLE config_history (
    entry         INTEGER NOT NULL REFERENCES journal,
    agent         TEXT NOT NULL,
    version       TEXT NOT NULL,
    created_at    INTEGER NOT NULL,
    suggestion_id TEXT,             -- NULL for a version declared in task_config.yaml
    parameters    TEXT NOT NULL,
    overrides     TEXT NOT NULL DEFAULT '[]'    -- JSON: the values for some tenants or capabilities
) STRICT;

-- An agent's last row is the config that it is served.
CREATE TABLE promotions (
    entry INTEGER PRIMARY KEY REFERENCES journal,
    agent TEXT NOT NULL
) STRICT;
CREATE INDEX promotions_by_agent ON promotions (agent, entry);

CREATE TABLE baseline_resets (
    entry      INTEGER NOT NULL REFERENCES journal,
    agent      TEXT NOT NULL,
    capability TEXT NOT NULL,
    since      INTEGER NOT NULL
) STRICT;

CREATE TABLE alerts (
    entry     INTEGER PRIMARY KEY REFERENCES journal,
    raised_at INTEGER NOT NULL,
    kind      TEXT NOT NULL,
    agent     TEXT,
    resolves  INTEGER REFERENCES journal    -- set if it only tells that this alert is over
) STRICT;
