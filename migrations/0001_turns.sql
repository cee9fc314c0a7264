-- A turn is one JSON record; the other columns are what it is looked up by.
CREATE TABLE turns (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    source       INTEGER NOT NULL UNIQUE,
    conversation INTEGER NOT NULL,
    channel      INTEGER NOT NULL,
    parent       INTEGER,
    guild        INTEGER,
    asker        INTEGER NOT NULL,
    asked_at     INTEGER NOT NULL,
    -- Its place in its conversation's history, given when it ends.
    position     INTEGER,
    -- 1 until its ending has been shown.
    pending      INTEGER NOT NULL DEFAULT 1,
    -- How often the process died, rather than stopped, while it was being answered.
    crashes      INTEGER NOT NULL DEFAULT 0,
    words        TEXT,
    record       TEXT NOT NULL
) STRICT;
CREATE INDEX turns_in_order ON turns (conversation, position);
CREATE INDEX turns_by_asker ON turns (asker);
CREATE INDEX turns_pending ON turns (id) WHERE pending;
CREATE INDEX turns_in_threads ON turns (parent) WHERE parent IS NOT NULL;
CREATE INDEX turns_in_private ON turns (channel) WHERE conversation < 0;
CREATE INDEX turns_direct ON turns (channel) WHERE guild IS NULL;

-- Files, and whole texts of which a record holds only the start.
CREATE TABLE blobs (
    turn   INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    number INTEGER NOT NULL,
    data   BLOB NOT NULL,
    PRIMARY KEY (turn, number)
) STRICT;

-- The messages that show a turn.
CREATE TABLE replies (
    message INTEGER PRIMARY KEY,
    turn    INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    part    INTEGER NOT NULL
) STRICT;
CREATE INDEX replies_by_turn ON replies (turn);

-- Each mark is a position: it covers the turns up to and including it.
CREATE TABLE conversations (
    id            INTEGER PRIMARY KEY,
    persona       TEXT,
    reset_at      INTEGER NOT NULL DEFAULT 0,
    reset_before  INTEGER NOT NULL DEFAULT 0,
    stubbed_to    INTEGER NOT NULL DEFAULT 0,
    summary       TEXT,
    summarized_to INTEGER NOT NULL DEFAULT 0,
    -- The latest turn that the summary's writer could read.
    summary_saw   INTEGER NOT NULL DEFAULT 0
) STRICT;

-- Messages that were erased or turned away, so that catch-up passes them by.
CREATE TABLE dismissed (
    source INTEGER PRIMARY KEY,
    at     INTEGER NOT NULL DEFAULT (unixepoch())
) STRICT;

CREATE TABLE grants (
    scope      INTEGER NOT NULL,
    tool       TEXT NOT NULL,
    definition INTEGER NOT NULL,
    PRIMARY KEY (scope, tool)
) STRICT;

CREATE TABLE schedules (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    asker   INTEGER NOT NULL,
    channel INTEGER NOT NULL,
    parent  INTEGER,
    guild   INTEGER,
    due     INTEGER NOT NULL,
    record  TEXT NOT NULL
) STRICT;

CREATE TABLE facts (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;
INSERT INTO facts VALUES ('created', CAST(unixepoch('subsec') * 1000 AS INTEGER));

CREATE VIRTUAL TABLE search USING fts5 (
    words, content = turns, content_rowid = id, tokenize = 'porter unicode61 remove_diacritics 2'
);
INSERT INTO search (search, rank) VALUES ('secure-delete', 1);

-- A summary goes as soon as a turn that it was written from changes or goes.
CREATE TRIGGER turn_changed AFTER UPDATE OF words ON turns BEGIN
    INSERT INTO search (search, rowid, words) SELECT 'delete', old.id, old.words WHERE old.words IS NOT NULL;
    INSERT INTO search (rowid, words) SELECT new.id, new.words WHERE new.words IS NOT NULL;
    UPDATE conversations SET summary = NULL WHERE id = old.conversation AND summary_saw >= old.position;
END;

CREATE TRIGGER turn_erased AFTER DELETE ON turns BEGIN
    INSERT INTO search (search, rowid, words) SELECT 'delete', old.id, old.words WHERE old.words IS NOT NULL;
    UPDATE conversations SET summary = NULL WHERE id = old.conversation AND summary_saw >= old.position;
    INSERT OR REPLACE INTO dismissed (source) VALUES (old.source);
END;
