ALTER TABLE config_history ADD COLUMN overrides TEXT NOT NULL DEFAULT '[]';
ALTER TABLE configs ADD COLUMN tables TEXT NOT NULL DEFAULT '{}';
ALTER TABLE alerts ADD COLUMN resolves INTEGER REFERENCES journal;

CREATE TABLE kept_views (
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    file          TEXT NOT NULL UNIQUE,
    fingerprint   INTEGER NOT NULL,
    after_commit  INTEGER NOT NULL, -- the dataflow has made its panes for every later commit
    filled_commit INTEGER,          -- from this one on, they cover the earlier commits too
    failure       TEXT
) STRICT;

CREATE TABLE open_alerts (
    monitor TEXT NOT NULL,
    key     TEXT NOT NULL,
    alert   INTEGER NOT NULL REFERENCES journal,
    PRIMARY KEY (monitor, key)
) STRICT;

CREATE TABLE lookup_tables (
    digest  TEXT PRIMARY KEY,
    content BLOB NOT NULL           -- JSON, compressed with zstd
) STRICT;

CREATE TRIGGER lookup_tables_no_UPDATE BEFORE UPDATE ON lookup_tables
BEGIN SELECT RAISE(ABORT, 'lookup_tables is append-only'); END;
CREATE TRIGGER lookup_tables_no_DELETE BEFORE DELETE ON lookup_tables
BEGIN SELECT RAISE(ABORT, 'lookup_tables is append-only'); END;
