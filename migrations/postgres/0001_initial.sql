-- The tables of ../sqlite, where the columns are explained. Keys are collated by their bytes, as they are there.

DO $$ BEGIN
    IF current_setting('server_encoding') NOT IN ('UTF8', 'SQL_ASCII') THEN
        RAISE 'the database cannot hold every text; create it with ENCODING UTF8';
    END IF;
END $$;

CREATE VIEW clock AS SELECT
    CAST(floor(date_part('epoch', statement_timestamp()) * 1000) AS BIGINT) AS now_ms,
    CAST(floor(date_part('epoch', pg_postmaster_start_time()) * 1000) AS BIGINT) AS up_since_ms;

CREATE TABLE datasets (
    id         TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    name       TEXT COLLATE "C" NOT NULL,
    bytes      BIGINT NOT NULL,
    checksum   BIGINT NOT NULL,
    options    TEXT NOT NULL,
    profile    TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE sweeps (
    id           TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    design       TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    cancelled_at BIGINT
);

CREATE TABLE models (
    id            TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    experiment_id TEXT COLLATE "C",
    bytes         BIGINT NOT NULL,
    checksum      BIGINT NOT NULL,
    summary       TEXT NOT NULL,
    created_at    BIGINT NOT NULL
);

CREATE TABLE experiments (
    id                  TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    dataset_id          TEXT COLLATE "C" NOT NULL,
    test_dataset_id     TEXT COLLATE "C",
    sweep_id            TEXT COLLATE "C" REFERENCES sweeps (id) ON DELETE CASCADE,
    sweep_point         TEXT,
    params              TEXT NOT NULL,
    status              TEXT COLLATE "C" NOT NULL CHECK (status IN ('queued', 'running', 'succeeded', 'failed', 'cancelled')),
    turn                BIGINT NOT NULL,
    attempt             BIGINT NOT NULL DEFAULT 0,
    deaths              BIGINT NOT NULL DEFAULT 0,
    lapses              BIGINT NOT NULL DEFAULT 0,
    last_life_ms        BIGINT NOT NULL DEFAULT 0,
    holder              TEXT COLLATE "C",
    claimed_at          BIGINT,
    lease_until         BIGINT,
    finish_requested_at BIGINT,
    last_event          BIGINT NOT NULL DEFAULT 0,
    progress            TEXT,
    notes               TEXT,
    stop_reason         TEXT,
    scores              TEXT,
    makeup              TEXT,
    failed_fits         TEXT,
    model_id            TEXT COLLATE "C" REFERENCES models (id) ON DELETE SET NULL DEFERRABLE INITIALLY DEFERRED,
    error               TEXT,
    created_at          BIGINT NOT NULL,
    started_at          BIGINT,
    ended_at            BIGINT
);

-- Models and experiments point to each other, so these two keys are checked at the commit.
ALTER TABLE models
    ADD FOREIGN KEY (experiment_id) REFERENCES experiments (id) ON DELETE SET NULL DEFERRABLE INITIALLY DEFERRED;

-- The queue is a small, busy part of a large table. By default its dead rows would wait for a fifth of the table.
ALTER TABLE experiments SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000);

CREATE INDEX experiments_by_status ON experiments (status, turn, id);
CREATE INDEX experiments_by_holder ON experiments (holder) WHERE status = 'running';
CREATE INDEX experiments_by_lapses ON experiments (lapses DESC, turn, id) WHERE status = 'queued' AND lapses > 0;
CREATE INDEX experiments_by_sweep ON experiments (sweep_id, status);
CREATE INDEX experiments_by_model ON experiments (model_id);
CREATE INDEX models_by_experiment ON models (experiment_id);

CREATE TABLE checkpoints (
    experiment_id TEXT COLLATE "C" NOT NULL PRIMARY KEY REFERENCES experiments (id) ON DELETE CASCADE,
    state         BYTEA NOT NULL
);

CREATE TABLE checkpoint_trials (
    experiment_id TEXT COLLATE "C" NOT NULL REFERENCES checkpoints (experiment_id) ON DELETE CASCADE,
    first_trial   BIGINT NOT NULL,
    trials        BYTEA NOT NULL,
    PRIMARY KEY (experiment_id, first_trial)
);

CREATE TABLE stashed_learners (
    id            TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    experiment_id TEXT COLLATE "C" NOT NULL,
    name          TEXT COLLATE "C" NOT NULL
);

CREATE INDEX stashed_learners_by_name ON stashed_learners (experiment_id, name);

CREATE TABLE events (
    experiment_id TEXT COLLATE "C" NOT NULL REFERENCES experiments (id) ON DELETE CASCADE,
    number        BIGINT NOT NULL,
    kind          TEXT NOT NULL,
    generation    BIGINT,
    data          TEXT NOT NULL,
    PRIMARY KEY (experiment_id, number)
);

CREATE UNIQUE INDEX events_by_generation ON events (experiment_id, generation);

CREATE TABLE listings (
    experiment_id TEXT COLLATE "C" NOT NULL REFERENCES experiments (id) ON DELETE CASCADE,
    name          TEXT COLLATE "C" NOT NULL,
    items         TEXT NOT NULL,
    PRIMARY KEY (experiment_id, name)
);

CREATE TABLE fronts (
    id            TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    experiment_id TEXT COLLATE "C" NOT NULL UNIQUE REFERENCES experiments (id)
);

CREATE TABLE front_points (
    id            TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    experiment_id TEXT COLLATE "C" NOT NULL REFERENCES experiments (id),
    number        BIGINT NOT NULL,
    point         TEXT NOT NULL,
    front_id      TEXT COLLATE "C",
    model_id      TEXT COLLATE "C" REFERENCES models (id) ON DELETE SET NULL
);

CREATE UNIQUE INDEX front_points_by_number ON front_points (experiment_id, number);
CREATE INDEX front_points_by_model ON front_points (model_id);

CREATE TABLE tokens (
    id         TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    name       TEXT COLLATE "C" NOT NULL,
    scope      TEXT NOT NULL,
    digest     TEXT COLLATE "C" NOT NULL,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);

CREATE UNIQUE INDEX tokens_by_name ON tokens (name) WHERE revoked_at IS NULL;

CREATE TABLE sessions (
    digest     TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    expires_at BIGINT NOT NULL
);

CREATE TABLE request_keys (
    digest      TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    made_id     TEXT COLLATE "C" NOT NULL,
    expires_at  BIGINT NOT NULL
);

CREATE INDEX request_keys_by_expiry ON request_keys (expires_at);

CREATE TABLE aliases (
    name     TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    model_id TEXT COLLATE "C" NOT NULL REFERENCES models (id),
    moved_at BIGINT NOT NULL
);

CREATE TABLE alias_moves (
    name        TEXT COLLATE "C" NOT NULL REFERENCES aliases (name) ON DELETE CASCADE,
    number      BIGINT NOT NULL,
    model_id    TEXT COLLATE "C" NOT NULL,
    previous    BIGINT NOT NULL,
    is_rollback BIGINT NOT NULL,
    moved_at    BIGINT NOT NULL,
    PRIMARY KEY (name, number)
);

CREATE TABLE installation (
    one        BIGINT NOT NULL PRIMARY KEY CHECK (one = 1),
    id         TEXT COLLATE "C" NOT NULL,
    is_paired  BIGINT NOT NULL,
    moved_from TEXT COLLATE "C"
);

CREATE TABLE loose_files (
    id           TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    shelves      TEXT NOT NULL,
    is_discarded BIGINT NOT NULL,
    since        BIGINT NOT NULL
);
