-- name: create
INSERT INTO runs (run_id, kind, goal, lower_goal, request, fingerprint, task_queue, model, parent_run_id)
VALUES (:run_id, :kind, :goal, lower(:goal), :request, :fingerprint, :task_queue, :model, :parent_run_id)
ON CONFLICT (run_id) DO NOTHING
RETURNING id;

-- name: head
SELECT id, run_id, kind, status, request, fingerprint, task_queue, execution, executions, step_count,
       opened_at
FROM runs WHERE run_id = :run_id;

-- name: lock
SELECT FROM runs WHERE run_id = :run_id FOR NO KEY UPDATE;

-- name: document
SELECT s.*, r.request, r.citations, r.last_event_id,
       ARRAY(SELECT text FROM messages WHERE run = r.id AND read_by IS NULL ORDER BY n) AS unread_messages,
       (SELECT coalesce(json_agg(x ORDER BY n), '[]')
        FROM (SELECT n, title, url, retrieved_at FROM sources WHERE run = r.id) x) AS sources,
       (SELECT coalesce(json_agg(x ORDER BY step_number), '[]') FROM (
            SELECT step_number, stage, status, tool_name, tool_args, llm_response_raw, text,
                   tokens_used, tokens_estimated, cost, latency_ms, model_ms, tool_ms, timestamp,
                   completed_at, turn, round, question, model, model_attempt, tool_attempt,
                   approval, proposed_args, inherited, messages,
                   CASE WHEN octet_length(tool_result) > :longest
                       THEN left(tool_result, :longest) ELSE tool_result END AS tool_result,
                   CASE WHEN octet_length(tool_result) > :longest
                       THEN length(tool_result) END AS clipped_from
            FROM step_documents
            WHERE run = r.id AND step_number > :after AND step_number <= :through
       ) x) AS steps
FROM runs r JOIN run_summaries s USING (id)
WHERE r.run_id = :run_id;

-- name: page
SELECT * FROM run_summaries WHERE id = ANY (ARRAY(
    SELECT id FROM runs
    WHERE position < :before
        AND (:status::text IS NULL OR status = :status)
        AND (:kind::text IS NULL OR kind = :kind)
        AND (:q = '' OR run_id = :q OR CASE
            WHEN :pattern::text IS NULL THEN strpos(lower_goal, lower(:q)) > 0
            ELSE lower_goal LIKE lower(:pattern) END)
    ORDER BY position DESC LIMIT :limit))
ORDER BY position DESC;

-- name: plan_for_these_values
SET LOCAL plan_cache_mode = force_custom_plan;

-- name: prompt
SELECT t.model, t.recipe, b.brief,
       exchanges(t.run, t.recipe ->> 'thread', (t.recipe ->> 'first')::integer,
                 (t.recipe ->> 'last')::integer, :longest) AS exchanges,
       (SELECT coalesce(json_agg(json_build_array(text, before_turn) ORDER BY n), '[]')
        FROM messages WHERE run = t.run) AS heard
FROM steps s
JOIN turns t ON t.run = s.run AND t.key = s.turn
LEFT JOIN briefs b ON b.run = t.run AND b.hash = t.recipe ->> 'brief'
WHERE s.run = :run AND s.step_number = :step;

-- name: turns_taken
SELECT coalesce(max(number), 0) FROM turns WHERE run = :run AND thread = 'main';

-- name: total_cost
SELECT total_cost FROM runs WHERE id = :run;

-- name: tell
INSERT INTO messages (run, n, text)
SELECT :run, coalesce(max(n), 0) + 1, :text FROM messages WHERE run = :run;

-- name: decide
SELECT decide_step(:run, :step, :approval, :args);

-- name: close
SELECT close_run(id, :status, NULL, :error, NULL, NULL, NULL)
FROM (
    SELECT id FROM runs WHERE id = :run AND execution IS NOT DISTINCT FROM :execution
    FOR NO KEY UPDATE
) r;

-- name: cancel
SELECT close_run(:run, 'cancelled', NULL, NULL, NULL, NULL, NULL);

-- name: change
-- What one server showed about its limits says nothing of the next, or of itself once mended.
-- The last execution counts as having had the run even if it never opened it, so it cannot now.
UPDATE runs SET
    request = :request, model = :model, context_window = NULL, prompt_limit = NULL, token_ratio = NULL,
    executions = array_remove(executions, :last::text) || array_remove(ARRAY[:last::text], NULL)
WHERE id = :run;

-- name: reopen
SELECT reopen_run(:run, NULL);

-- name: delete
WITH gone AS (DELETE FROM runs WHERE id = :run RETURNING id)
SELECT pg_notify('perdure', id::text) FROM gone;

-- name: signalled
UPDATE runs SET unsignalled = false
WHERE id = :run AND unsignalled AND last_event_id = :last_event_id;

-- name: last_event_id
SELECT last_event_id FROM runs WHERE id = :run;
