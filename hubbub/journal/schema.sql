-- To add a table, an index or a column, see schema.py.

CREATE TABLE episodes (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    cell TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    plan TEXT NOT NULL,
    label TEXT NOT NULL,
    roster BLOB,
    status TEXT NOT NULL DEFAULT 'paused',
    reason TEXT,
    error TEXT,
    ticks INTEGER NOT NULL DEFAULT 0,
    agents INTEGER NOT NULL DEFAULT 0,
    digest TEXT,
    outcome TEXT,
    failures INTEGER NOT NULL DEFAULT 0,
    validity TEXT NOT NULL DEFAULT '{}',
    setup_s REAL NOT NULL DEFAULT 0,
    run_s REAL NOT NULL DEFAULT 0,
    pace TEXT NOT NULL DEFAULT '{}'
);
CREATE INDEX episodes_by_cell ON episodes (cell, attempt);

CREATE TABLE ticks (
    episode INTEGER NOT NULL,
    tick INTEGER NOT NULL,
    digest BLOB NOT NULL,
    phase TEXT,
    steps INTEGER NOT NULL,
    messages INTEGER NOT NULL,
    decisions INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    changed INTEGER NOT NULL,
    metrics TEXT,
    started REAL NOT NULL,
    seconds REAL NOT NULL,
    covered BLOB NOT NULL,
    notes BLOB NOT NULL,
    PRIMARY KEY (episode, tick)
);

CREATE TABLE classes (tag BLOB PRIMARY KEY, name TEXT NOT NULL, fields TEXT, schema TEXT);

-- A model exchange or a tool call. A row without a result is a tool's intent.
CREATE TABLE calls (
    episode INTEGER NOT NULL,
    tick INTEGER NOT NULL,
    agent TEXT NOT NULL,
    number INTEGER NOT NULL,
    step INTEGER NOT NULL,
    kind TEXT NOT NULL,
    hash BLOB NOT NULL,
    name TEXT NOT NULL,
    purpose TEXT NOT NULL,
    form TEXT,
    seed INTEGER,
    pydantic TEXT,
    cause INTEGER,
    source TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    fault TEXT,
    invalid TEXT,
    started REAL NOT NULL,
    seconds REAL NOT NULL,
    request BLOB NOT NULL,
    result BLOB,
    above INTEGER DEFAULT NULL,
    top_usd REAL DEFAULT NULL,
    PRIMARY KEY (episode, tick, agent, number, step)
);
-- In an ask with a ladder, `above` counts the models above the one that was asked, and `top_usd` is
-- what the reply's tokens would have cost at the last of them.
CREATE INDEX calls_on_ladders ON calls (episode, tick, agent, number) WHERE above NOT NULL;

-- The pieces of requests, each kept once however many requests repeat it.
CREATE TABLE parts (hash TEXT PRIMARY KEY, body BLOB NOT NULL);

-- Every attempt at a model exchange. `state` is open, answered, failed or unknown.
-- An answer from a model with no price has no `cost_usd`.
CREATE TABLE ledger (
    id INTEGER PRIMARY KEY,
    episode INTEGER NOT NULL,
    tick INTEGER NOT NULL,
    agent TEXT NOT NULL,
    number INTEGER NOT NULL,
    step INTEGER NOT NULL,
    model TEXT NOT NULL,
    started REAL NOT NULL,
    reserved_usd REAL NOT NULL,
    state TEXT NOT NULL DEFAULT 'open',
    input_tokens INTEGER NOT NULL DEFAULT 0,
    output_tokens INTEGER NOT NULL DEFAULT 0,
    cache_read_tokens INTEGER NOT NULL DEFAULT 0,
    cache_write_tokens INTEGER NOT NULL DEFAULT 0,
    cost_usd REAL DEFAULT 0,
    batch TEXT,
    cache_saved_usd REAL NOT NULL DEFAULT 0
);
CREATE INDEX ledger_by_episode ON ledger (episode, tick);

-- `why` is destructive, fork or unknown; `status` is pending, granted or denied.
CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    episode INTEGER NOT NULL,
    tick INTEGER NOT NULL,
    agent TEXT NOT NULL,
    tool TEXT NOT NULL,
    arguments TEXT NOT NULL,
    why TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'pending',
    asked REAL NOT NULL,
    decided REAL
);

-- The inputs of a document batch: each file, or each member or row (`place`) of one.
CREATE TABLE documents (
    location BLOB NOT NULL,
    place INTEGER NOT NULL,
    source BLOB NOT NULL,
    name TEXT NOT NULL,
    sha256 TEXT,
    episode INTEGER,
    facts TEXT NOT NULL,
    PRIMARY KEY (location, place)
);
CREATE INDEX documents_in_order ON documents (source, location, place);
CREATE INDEX episodes_by_content ON episodes (json_extract(label, '$.sha256'));

-- The files that an episode's own code has read. `tick` is that of the first read.
CREATE TABLE data_files (
    episode INTEGER NOT NULL,
    path TEXT NOT NULL,
    from_code TEXT,
    from_cwd TEXT,
    sha256 TEXT NOT NULL,
    size INTEGER NOT NULL,
    tick INTEGER NOT NULL,
    PRIMARY KEY (episode, path)
);

-- The order in which a turn's concurrent calls were issued and ended, in pieces from `position` on.
CREATE TABLE orders (
    episode INTEGER NOT NULL,
    tick INTEGER NOT NULL,
    agent TEXT NOT NULL,
    turn INTEGER NOT NULL,
    position INTEGER NOT NULL,
    happenings TEXT NOT NULL,
    PRIMARY KEY (episode, tick, agent, turn, position)
) WITHOUT ROWID;
