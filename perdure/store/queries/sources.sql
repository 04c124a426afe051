-- name: find
SELECT n, title, url, retrieved_at, text FROM sources WHERE run = :run AND key = :key;

-- name: get
SELECT n, title, url, retrieved_at, text FROM sources WHERE run = :run AND n = :n;

-- name: get_as_cited
-- A source by the number that the run's report gives it.
SELECT number AS n, title, url, retrieved_at, text
FROM sources JOIN source_numbers(:run) ON read_as = n WHERE run = :run AND number = :n;

-- name: all
SELECT n, title, url, retrieved_at FROM sources WHERE run = :run ORDER BY n;

-- name: texts
SELECT n, title, url, retrieved_at,
       CASE WHEN octet_length(text) <= :longest THEN text END AS text
FROM sources WHERE run = :run ORDER BY n;

-- name: add
SELECT add_source(:run, :step, :key, :url, :title, :text, now());

-- name: add_document
SELECT add_source(:run, :step, 'document:' || id, name, title, text, now())
FROM documents WHERE id = :document;

-- name: copy
-- A page gets a key of its own, so that a new search reads it afresh. A document never changes.
SELECT add_source(
    :run, :step,
    CASE WHEN key ~ '^(document|recalled):' THEN key ELSE concat('recalled:', run, ':', n) END,
    url, title, text, retrieved_at)
FROM sources WHERE run = :other AND n = :n;

-- name: show
INSERT INTO passages (run, step_number, source, start, page, text, rank)
SELECT :run, :step, p.*
FROM unnest(:sources::integer[], :starts::integer[], :pages::integer[], :texts::text[])
    WITH ORDINALITY AS p
ON CONFLICT DO NOTHING;

-- name: shown
SELECT source, start, text, page FROM (
    SELECT DISTINCT ON (source, start) * FROM passages
    WHERE run = :run AND step_number >= :since
    ORDER BY source, start, rank, step_number) p
ORDER BY rank, step_number;

-- name: allow
INSERT INTO links
SELECT :run, md5(plain)::uuid, url FROM unnest(:plain::text[], :urls::text[]) AS u (plain, url) ORDER BY 2
ON CONFLICT DO NOTHING;

-- name: provenance
SELECT (SELECT url FROM links WHERE run = r.id AND hash = md5(:url)::uuid) AS seen,
       ARRAY[goal, request ->> 'instructions']
           || ARRAY(SELECT text FROM messages WHERE run = r.id)
           || ARRAY(SELECT url FROM sources WHERE run = r.id AND key LIKE 'recalled:%')
           || ARRAY(
               SELECT tool_args ->> 'url' FROM steps
               WHERE run = r.id AND step_number = :step AND approval IS NOT NULL) AS said
FROM runs r WHERE id = :run;
