-- The last row is the registry's present state; the others are what undo returns to.
CREATE TABLE versions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time REAL NOT NULL,
    summary TEXT NOT NULL,
    roster TEXT NOT NULL,
    model BLOB,
    fit BLOB,
    fit_version INTEGER
);

CREATE TABLE blobs (digest BLOB PRIMARY KEY, content BLOB NOT NULL);

CREATE TABLE frames (
    id INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    role TEXT NOT NULL,
    device INTEGER NOT NULL, -- its key, or 0
    length INTEGER NOT NULL,
    frequency REAL,
    receiver TEXT,
    day TEXT,
    claimed TEXT,
    "group" TEXT,
    source TEXT,
    part TEXT,
    "index" INTEGER,
    start INTEGER,
    span INTEGER,
    time REAL,
    timestamp REAL,
    snr_db REAL
);
CREATE INDEX frames_by_role ON frames (role, device, length);

-- Apart from frames, so that changing a frame's role does not rewrite its samples.
CREATE TABLE samples (
    frame INTEGER PRIMARY KEY REFERENCES frames ON DELETE CASCADE,
    iq BLOB NOT NULL
);

-- Where each frame was before the version that moved it.
CREATE TABLE moves (
    version INTEGER NOT NULL REFERENCES versions ON DELETE CASCADE,
    frame INTEGER NOT NULL REFERENCES frames ON DELETE CASCADE,
    role TEXT NOT NULL,
    device INTEGER NOT NULL, -- its key, or 0
    receiver TEXT,
    PRIMARY KEY (frame, version)
) WITHOUT ROWID;
CREATE INDEX moves_by_version ON moves (version);

-- The sightings and the unknown bursts, many to a row.
CREATE TABLE piles (
    id INTEGER PRIMARY KEY,
    shelf TEXT NOT NULL,
    size INTEGER NOT NULL,
    digests BLOB NOT NULL,
    columns BLOB NOT NULL,
    samples BLOB NOT NULL
);
