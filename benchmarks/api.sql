-- Runs written straight into the journal: making 100,000 of them for real would take hours.
-- One in five is research. $1 id prefix, $2 runs, $3 steps each, $4 their result, $5 days (0: open).
WITH made AS (
    INSERT INTO runs (
        run_id, kind, goal, request, fingerprint, task_queue, model, status, created_at, completed_at,
        rounds, step_count, total_tokens, citations)
    SELECT $1::text || n, CASE WHEN n % 5 = 0 THEN 'research' ELSE 'agent' END, 'Goal ' || n,
           '{"goal": "Goal"}', '', 'nobody', 'scripted', CASE WHEN $5 > 0 THEN 'completed' ELSE 'running' END,
           now() - ($2 - n) * interval '1 day' * $5 / $2, CASE WHEN $5 > 0 THEN now() END,
           CASE WHEN n % 5 = 0 THEN 2 ELSE 0 END, $3::integer, 1000 * $3,
           CASE WHEN n % 5 = 0 THEN json_build_array(json_build_object(
               'sentence', 'A', 'source', 1, 'passage', 'A', 'supported', true, 'score', 1)) ELSE '[]' END
    FROM generate_series(1, $2::integer) n
    RETURNING id, kind
), turned AS (
    INSERT INTO turns (
        run, key, branch, number, stage, round, first_step, steps, model, text, calls, tokens,
        tokens_estimated, cost, model_ms, attempt)
    SELECT id, n, 'main', n, CASE WHEN kind = 'agent' THEN 'act' ELSE 'research' END,
           CASE WHEN kind = 'research' THEN 1 + n % 2 END, n, 1, 'scripted', '', '[]', 1000, false,
           0.001, 900, 1
    FROM made, generate_series(1, $3) n
), sourced AS (
    INSERT INTO sources SELECT id, 1, 'a', 'a', 'A', 'A', now(), 1 FROM made WHERE kind = 'research'
)
INSERT INTO steps (run, step_number, turn, status, tool_name, tool_args, tool_result, concludes, completed_at)
SELECT id, n, n, 'completed', 'tool_' || n % 5, '{"query": "q"}', $4::text, false, now()
FROM made, generate_series(1, $3) n;
