CREATE TABLE documents (
    id text PRIMARY KEY,  -- A hash of the name and the content.
    name text NOT NULL,
    title text NOT NULL,
    text text NOT NULL,
    size integer NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX documents_by_name ON documents (name, id);

-- One for each version of the index format, so that old and new workers can run side by side.
CREATE TABLE document_indexes (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    document_id text NOT NULL REFERENCES documents ON DELETE CASCADE,
    version integer NOT NULL,
    passages integer NOT NULL,
    bits integer NOT NULL,  -- It has 2^bits shards.
    UNIQUE (document_id, version)
);

CREATE TABLE document_passages (
    index_id bigint REFERENCES document_indexes ON DELETE CASCADE,
    position integer,
    start integer NOT NULL,
    page integer,
    text text NOT NULL,
    PRIMARY KEY (index_id, position)
);

-- A row for each term would take minutes to write. A shard holds the postings of many terms.
CREATE TABLE document_shards (
    index_id bigint REFERENCES document_indexes ON DELETE CASCADE,
    shard integer,
    postings bytea NOT NULL,
    PRIMARY KEY (index_id, shard)
);
ALTER TABLE document_shards ALTER postings SET STORAGE EXTERNAL;
