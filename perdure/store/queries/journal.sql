-- name: claim
SELECT id, request, execution, completed_at IS NOT NULL AS ended,
       extract(epoch FROM clock_timestamp() - opened_at)::float AS seconds_open,
       (SELECT coalesce(max(number), 0) FROM turns WHERE run = r.id AND thread = 'main') AS position
FROM claim_run(:run_id, :execution, :first_execution, :model) r;

-- name: setup
SELECT request, (created_at AT TIME ZONE 'UTC')::date AS today FROM runs WHERE id = :run;

-- name: situation
SELECT recorded(r.id, :key) AS recorded,
       r.model, r.step_count, r.waiting_until IS NOT NULL AS was_waiting,
       r.context_window, r.prompt_limit, r.token_ratio,
       coalesce(summary.covers, 0) AS covered, summary.text AS summary,
       exchanges(r.id, :thread, greatest(summary.covers, :known::integer) + 1, 2147483647, :longest)
           AS exchanges,
       (SELECT coalesce(json_agg(json_build_array(text, before_turn) ORDER BY n), '[]')
        FROM messages WHERE run = r.id) AS heard,
       coalesce((SELECT attempt FROM drafts WHERE run = r.id AND turn = :key), 0) AS drafted
FROM fence(:run, :execution) r
LEFT JOIN LATERAL (
    SELECT (result ->> 'covers')::integer AS covers, result ->> 'summary' AS text FROM turns
    WHERE run = r.id AND stage = 'summarize' ORDER BY first_step DESC LIMIT 1
) summary ON true;

-- name: record
SELECT record_turn(
    :run, :execution, :turn, :steps, :brief, :messages_read, :reservation, :token_ratio);

-- name: step
SELECT s.step_number, s.status, s.tool_name, s.tool_args, s.concludes, s.approval, s.started_by,
       s.idempotency_key, s.retries,
       (SELECT json_build_array(stage, question) FROM turns WHERE run = s.run AND key = s.turn) AS turn,
       (SELECT coalesce(json_agg(json_build_array(u.tool_args, u.idempotency_key)), '[]')
        FROM steps u
        WHERE u.run = s.run AND u.uncertain AND u.tool_name = s.tool_name AND NOT EXISTS (
            SELECT FROM steps later
            WHERE later.run = u.run AND later.step_number > u.step_number
                AND later.idempotency_key = u.idempotency_key AND later.status = 'completed')
       ) AS unsettled
FROM fence(:run, :execution) r
JOIN steps s ON s.run = :run AND s.step_number = :step;

-- name: await_approval
SELECT await_approval(:run, :execution, :step);

-- name: begin
SELECT begin_step(:run, :execution, :step, :attempt, :key);

-- name: take_back
UPDATE steps SET started_by = NULL, retries = :retries
WHERE run = :run AND step_number = :step AND completed_at IS NULL
    AND coalesce(started_by, :attempt) = :attempt;

-- name: complete
SELECT step_number, status, tool_name, tool_args, concludes
FROM complete_step(:run, :execution, :step, :status, :result, :concludes, :uncertain, :ms, :attempt);

-- name: restate
SELECT restate(id, :reason, clock_timestamp() + make_interval(secs => :wait))
FROM hold(:run, :execution);

-- name: learn_limit
UPDATE runs SET
    context_window = least(context_window, :window), prompt_limit = least(prompt_limit, :limit)
WHERE id = :run AND execution = :execution
RETURNING context_window, prompt_limit;

-- name: spent
SELECT total_tokens + (SELECT coalesce(sum(tokens), 0) FROM reservations WHERE run = :run)::bigint,
       coalesce(total_cost, 0) + (SELECT coalesce(sum(cost), 0) FROM reservations WHERE run = :run)
FROM runs WHERE id = :run;

-- name: reserve
SELECT reserve(:run, :execution, :id, :tokens, :cost, :token_limit, :cost_limit);

-- name: charge
WITH released AS (DELETE FROM reservations WHERE id = :reservation)
UPDATE runs SET total_tokens = total_tokens + :tokens, total_cost = total_cost + :cost
WHERE id = :run AND completed_at IS NULL;

-- name: answer
SELECT coalesce(t.result ->> 'answer', s.tool_result, t.text) AS text,
       t.result -> 'citations' AS citations
FROM steps s JOIN turns t ON t.run = s.run AND t.key = s.turn
WHERE s.run = :run AND s.step_number = :step;

-- name: finish
SELECT run_id, status, final_answer, output FROM finish_run(
    :run, :execution, :position, :status, :reason, :error, :answer, :output, :citations);

-- name: draft
WITH written AS (
    INSERT INTO drafts
    SELECT d.* FROM unnest(:runs::uuid[], :turns::text[], :stages::text[], :attempts::integer[], :texts::text[])
        AS d (run, turn, stage, attempt, text)
    WHERE EXISTS (SELECT FROM runs WHERE id = d.run AND completed_at IS NULL)
        AND NOT EXISTS (SELECT FROM turns WHERE run = d.run AND key = d.turn)
    ON CONFLICT (run, turn) DO UPDATE SET attempt = excluded.attempt, text = excluded.text
    WHERE excluded.attempt >= drafts.attempt
    RETURNING run)
SELECT pg_notify('perdure', run::text) FROM written;
