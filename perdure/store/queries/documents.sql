-- name: avoid_scans
-- These tables can grow a thousandfold in seconds. A plan cached while they were small would scan
-- them once for each row, until autovacuum next looked.
SELECT set_config('enable_seqscan', 'off', true)

-- name: add
INSERT INTO documents (id, name, title, text, size) VALUES (:id, :name, :title, :text, :size)
-- This changes nothing, but returns the row when another upload got there first.
ON CONFLICT (id) DO UPDATE SET size = excluded.size
RETURNING id, name, size, created_at

-- name: add_index
INSERT INTO document_indexes (document_id, version, passages, bits)
SELECT id, :version, :passages, :bits FROM documents WHERE id = :id FOR KEY SHARE
ON CONFLICT DO NOTHING
RETURNING id

-- name: add_passages
INSERT INTO document_passages (index_id, position, start, page, text)
SELECT :index_id, :first + number - 1, start, page, text
FROM unnest(:starts::integer[], :pages::integer[], :texts::text[])
    WITH ORDINALITY AS passage (start, page, text, number)

-- name: add_shards
INSERT INTO document_shards (index_id, shard, postings)
SELECT :index_id, :first + number - 1, postings
FROM unnest(:shards::bytea[]) WITH ORDINALITY AS shard (postings, number)

-- name: known
SELECT id, name, size, created_at FROM documents WHERE id = ANY(:ids::text[])

-- name: list
SELECT id, name, size, created_at FROM documents
WHERE (name, id) > (:name::text, :id::text)
ORDER BY name, id
LIMIT :limit

-- name: delete
DELETE FROM documents WHERE id = :id RETURNING id

-- name: content
SELECT name, title, text FROM documents WHERE id = :id

-- name: indexes
SELECT documents.id AS document_id, indexes.id, indexes.passages, indexes.bits
FROM documents
LEFT JOIN document_indexes indexes ON document_id = documents.id AND version = :version
WHERE documents.id = ANY(:ids::text[])
ORDER BY name, documents.id

-- name: postings
SELECT (
    SELECT coalesce(string_agg(postings, ''::bytea), ''::bytea) FROM document_shards
    WHERE index_id = wanted.id
        AND shard = ANY(ARRAY(SELECT hash >> (32 - wanted.bits) FROM unnest(:hashes::bigint[]) hash))
) AS postings
FROM unnest(:ids::bigint[], :bits::integer[]) WITH ORDINALITY AS wanted (id, bits, number)
ORDER BY number

-- name: passages
SELECT index_id, start, page, text
FROM unnest(:ids::bigint[], :positions::integer[])
    WITH ORDINALITY AS wanted (index_id, position, number)
JOIN document_passages USING (index_id, position)
ORDER BY number
