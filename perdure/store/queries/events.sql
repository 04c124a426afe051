-- name: read
SELECT r.completed_at IS NOT NULL AND r.last_event_id <= :after AS ended,
       (SELECT coalesce(json_agg(e ORDER BY id), '[]') FROM (
            SELECT e.id, e.kind, e.data,
                   (SELECT to_json(s) FROM step_documents s
                    WHERE s.run = e.run AND s.step_number = e.step_number) AS step
            FROM events e WHERE e.run = r.id AND e.id > :after ORDER BY e.id LIMIT :limit
       ) e) AS events,
       (SELECT coalesce(json_agg(d), '[]') FROM (
            SELECT turn, stage, attempt, text FROM drafts
            WHERE run = r.id AND NOT EXISTS (SELECT FROM turns WHERE run = r.id AND key = drafts.turn)
       ) d) AS drafts
FROM runs r WHERE r.id = :run;

-- name: ended
SELECT completed_at IS NOT NULL FROM runs WHERE id = :run;
