-- Times are in milliseconds since 1970.

-- What the cluster is recognised by: the IDs of its servers and of some allocations.
-- Every later format must keep this table, so that any release can tell whose file it has found.
CREATE TABLE identity (id TEXT PRIMARY KEY) WITHOUT ROWID;

-- The times that were recorded. `ended_by` is null if the process was not there to say why.
CREATE TABLE periods (start INTEGER PRIMARY KEY, end INTEGER NOT NULL, ended_by TEXT);

-- A full state begins a Zstandard stream, and each frame up to the next full state continues it with changes.
CREATE TABLE frames (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    is_full INTEGER NOT NULL,
    crc32 INTEGER NOT NULL,
    data BLOB NOT NULL
);
CREATE INDEX full_frames ON frames (at) WHERE is_full;

CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at INTEGER NOT NULL,
    is_exact INTEGER NOT NULL,
    kind TEXT NOT NULL,
    namespace TEXT,
    job TEXT,
    node TEXT,
    detail TEXT NOT NULL
);
CREATE INDEX events_by_time ON events (at);
CREATE INDEX events_by_job ON events (job) WHERE job IS NOT NULL;
CREATE INDEX events_by_node ON events (node) WHERE node IS NOT NULL;

-- The timeline. The values are null while the cluster could be read only in part.
CREATE TABLE points (at INTEGER PRIMARY KEY, imbalance INTEGER, covered INTEGER, expected INTEGER);
