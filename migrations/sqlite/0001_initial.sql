-- Columns are only TEXT, BIGINT and BLOB, and times are milliseconds since 1970, so that queries need no dialect.

-- Leases run on the database's clock, which is the one clock that all processes share.
CREATE VIEW clock AS SELECT CAST(unixepoch('subsec') * 1000 AS INTEGER) AS now_ms, 0 AS up_since_ms;

CREATE TABLE datasets (
    id         TEXT   NOT NULL PRIMARY KEY,
    name       TEXT   NOT NULL,
    bytes      BIGINT NOT NULL,
    checksum   BIGINT NOT NULL, -- the XXH3-64 of the file
    options    TEXT   NOT NULL, -- JSON: how the file is read
    profile    TEXT   NOT NULL, -- JSON
    created_at BIGINT NOT NULL
);

CREATE TABLE sweeps (
    id           TEXT   NOT NULL PRIMARY KEY,
    design       TEXT   NOT NULL, -- JSON
    created_at   BIGINT NOT NULL,
    cancelled_at BIGINT
);

CREATE TABLE models (
    id            TEXT   NOT NULL PRIMARY KEY,
    experiment_id TEXT   REFERENCES experiments (id) ON DELETE SET NULL,
    bytes         BIGINT NOT NULL,
    checksum      BIGINT NOT NULL,
    summary       TEXT   NOT NULL, -- JSON
    created_at    BIGINT NOT NULL
);

CREATE TABLE experiments (
    id                  TEXT   NOT NULL PRIMARY KEY,
    dataset_id          TEXT   NOT NULL, -- no foreign key: an experiment that has ended outlives its dataset
    test_dataset_id     TEXT,
    sweep_id            TEXT   REFERENCES sweeps (id) ON DELETE CASCADE,
    sweep_point         TEXT,            -- JSON: the settings that the sweep chose
    params              TEXT   NOT NULL, -- JSON
    status              TEXT   NOT NULL CHECK (status IN ('queued', 'running', 'succeeded', 'failed', 'cancelled')),
    turn                BIGINT NOT NULL, -- the queue is served by turn, then by id
    attempt             BIGINT NOT NULL DEFAULT 0,
    deaths              BIGINT NOT NULL DEFAULT 0, -- of its worker, since it last made progress
    lapses              BIGINT NOT NULL DEFAULT 0, -- of those deaths, the ones that count against it
    last_life_ms        BIGINT NOT NULL DEFAULT 0, -- how long the last attempt that died had run
    holder              TEXT,            -- the process that has the lease
    claimed_at          BIGINT,
    lease_until         BIGINT,
    finish_requested_at BIGINT,
    last_event          BIGINT NOT NULL DEFAULT 0,
    progress            TEXT,            -- JSON
    notes               TEXT,            -- JSON
    stop_reason         TEXT,            -- JSON
    scores              TEXT,            -- JSON: kept here too, so that a ranking outlives the models
    makeup              TEXT,            -- JSON: its model in brief, for the plots of a sweep
    failed_fits         TEXT,            -- JSON
    model_id            TEXT   REFERENCES models (id) ON DELETE SET NULL, -- the latest of its models
    error               TEXT,
    created_at          BIGINT NOT NULL,
    started_at          BIGINT,
    ended_at            BIGINT
);

CREATE INDEX experiments_by_status ON experiments (status, turn, id);
CREATE INDEX experiments_by_holder ON experiments (holder) WHERE status = 'running';
CREATE INDEX experiments_by_lapses ON experiments (lapses DESC, turn, id) WHERE status = 'queued' AND lapses > 0;
CREATE INDEX experiments_by_sweep ON experiments (sweep_id, status);
CREATE INDEX experiments_by_model ON experiments (model_id);
CREATE INDEX models_by_experiment ON models (experiment_id);

-- The search as it stood after the last generation in `events`.
CREATE TABLE checkpoints (
    experiment_id TEXT NOT NULL PRIMARY KEY REFERENCES experiments (id) ON DELETE CASCADE,
    state         BLOB NOT NULL
);

-- The part of a checkpoint that only grows: the learners tried, in pieces.
CREATE TABLE checkpoint_trials (
    experiment_id TEXT   NOT NULL REFERENCES checkpoints (experiment_id) ON DELETE CASCADE,
    first_trial   BIGINT NOT NULL,
    trials        BLOB   NOT NULL,
    PRIMARY KEY (experiment_id, first_trial)
);

-- Files of trained learners, which spare a resumed search their training.
CREATE TABLE stashed_learners (
    id            TEXT NOT NULL PRIMARY KEY,
    experiment_id TEXT NOT NULL, -- no foreign key: the row stays until its file is gone
    name          TEXT NOT NULL
);

CREATE INDEX stashed_learners_by_name ON stashed_learners (experiment_id, name);

CREATE TABLE events (
    experiment_id TEXT   NOT NULL REFERENCES experiments (id) ON DELETE CASCADE,
    number        BIGINT NOT NULL, -- rises within an experiment, and is never used twice
    kind          TEXT   NOT NULL,
    generation    BIGINT,
    data          TEXT   NOT NULL, -- JSON
    PRIMARY KEY (experiment_id, number)
);

CREATE UNIQUE INDEX events_by_generation ON events (experiment_id, generation);

-- The long lists that a search leaves behind, apart from the row that every heartbeat rewrites.
CREATE TABLE listings (
    experiment_id TEXT NOT NULL REFERENCES experiments (id) ON DELETE CASCADE,
    name          TEXT NOT NULL,
    items         TEXT NOT NULL, -- JSON
    PRIMARY KEY (experiment_id, name)
);

-- The file from which the points of an experiment's latency front are made into models.
CREATE TABLE fronts (
    id            TEXT NOT NULL PRIMARY KEY,
    experiment_id TEXT NOT NULL UNIQUE REFERENCES experiments (id)
);

CREATE TABLE front_points (
    id            TEXT   NOT NULL PRIMARY KEY,
    experiment_id TEXT   NOT NULL REFERENCES experiments (id),
    number        BIGINT NOT NULL, -- from 0, cheapest first
    point         TEXT   NOT NULL, -- JSON
    front_id      TEXT,            -- null for the experiment's own model
    model_id      TEXT   REFERENCES models (id) ON DELETE SET NULL
);

CREATE UNIQUE INDEX front_points_by_number ON front_points (experiment_id, number);
CREATE INDEX front_points_by_model ON front_points (model_id);

-- A revoked token keeps its row: a server that has ever had a token stays closed.
CREATE TABLE tokens (
    id         TEXT   NOT NULL PRIMARY KEY,
    name       TEXT   NOT NULL,
    scope      TEXT   NOT NULL, -- JSON
    digest     TEXT   NOT NULL, -- the token's SHA-256, in hexadecimal
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);

CREATE UNIQUE INDEX tokens_by_name ON tokens (name) WHERE revoked_at IS NULL;

CREATE TABLE sessions (
    digest     TEXT   NOT NULL PRIMARY KEY, -- of the cookie and its token's digest together
    expires_at BIGINT NOT NULL
);

CREATE TABLE request_keys (
    digest      TEXT   NOT NULL PRIMARY KEY, -- of an Idempotency-Key
    fingerprint TEXT   NOT NULL,             -- of the request that came with it
    made_id     TEXT   NOT NULL,
    expires_at  BIGINT NOT NULL
);

CREATE INDEX request_keys_by_expiry ON request_keys (expires_at);

CREATE TABLE aliases (
    name     TEXT   NOT NULL PRIMARY KEY,
    model_id TEXT   NOT NULL REFERENCES models (id),
    moved_at BIGINT NOT NULL
);

CREATE TABLE alias_moves (
    name        TEXT   NOT NULL REFERENCES aliases (name) ON DELETE CASCADE,
    number      BIGINT NOT NULL, -- from 1; the highest is where the alias points
    model_id    TEXT   NOT NULL, -- no foreign key: the history outlives a model
    previous    BIGINT NOT NULL, -- the move that a rollback from this one repeats, or 0
    is_rollback BIGINT NOT NULL,
    moved_at    BIGINT NOT NULL,
    PRIMARY KEY (name, number)
);

-- Pairs the database with the place of its files, which has a file named by this id.
CREATE TABLE installation (
    one        BIGINT NOT NULL PRIMARY KEY CHECK (one = 1),
    id         TEXT   NOT NULL,
    is_paired  BIGINT NOT NULL, -- whether the place is marked, and holds all of the files
    moved_from TEXT             -- the installation that `migrate-store` made it from
);

-- Files that are about to have a record, or have lost theirs. No others are ever removed.
CREATE TABLE loose_files (
    id           TEXT   NOT NULL PRIMARY KEY,
    shelves      TEXT   NOT NULL, -- the folders that can have a file of this id, with spaces between them
    is_discarded BIGINT NOT NULL, -- from then on it can never have a record
    since        BIGINT NOT NULL
);
