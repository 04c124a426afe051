CREATE EXTENSION IF NOT EXISTS vector;

-- Finished research, as recall needs it.
CREATE TABLE memories (
    run uuid PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
    id bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    -- The terms of the goal and its sub-questions: `perdure.evidence.topics.Profile`.
    profile json NOT NULL,
    documents text[] NOT NULL,
    model text,
    embedding halfvec,
    -- An index needs one width, whatever the model: the embedding, cut or padded to 384.
    sketch halfvec(384)
);

-- The index filters only after it has searched, so private runs would crowd out the others.
CREATE INDEX memories_by_meaning ON memories USING hnsw (sketch halfvec_cosine_ops)
    WHERE documents = '{}';
CREATE INDEX memories_by_document ON memories ((documents[1]), id) WHERE documents <> '{}';

CREATE TABLE memory_terms (
    term text COLLATE "C" NOT NULL,
    memory bigint NOT NULL REFERENCES memories (id) ON DELETE CASCADE,
    PRIMARY KEY (term, memory)
);
CREATE INDEX memory_terms_by_memory ON memory_terms (memory);
