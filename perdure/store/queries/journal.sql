-- name: claim_run
-- Give the run to a workflow that has just begun, and say where it stands.
SELECT id, request, spec, execution, completed_at IS NOT NULL AS ended, turns_before,
       run_position(id) AS position,
       extract(epoch FROM clock_timestamp() - opened_at)::float AS seconds_open,
       coalesce(extract(epoch FROM waiting_until - clock_timestamp()), 0)::float AS seconds_to_wait
FROM claim_run(:run_id, :execution, :first_execution, :is_reset, :version, :model);

-- name: load_spec
-- What stays the same for as long as one execution has the run.
SELECT request, spec, (created_at AT TIME ZONE 'UTC')::date AS today FROM runs WHERE id = :run;

-- name: save_spec
-- Resolve a run that was accepted while no worker was up.
UPDATE runs SET spec = :spec WHERE id = :run AND spec IS NULL;

-- name: load_turn_context
-- The turn's steps if it is recorded. Otherwise a claim on it, and what its prompt is made of:
-- the latest summary, the turns after that and after turn :known, and a person's messages.
SELECT claim, recorded_steps(r.id, :key) AS recorded,
       r.model, r.step_count, r.waiting_until <= now() AS has_waited,
       r.context_window, r.prompt_limit, r.token_ratio, summary.result AS summary,
       past_turns(r.id, :branch, greatest((summary.result ->> 'covers')::integer, :known::integer) + 1,
                  2147483647, :longest) AS past_turns,
       (SELECT coalesce(json_agg(json_build_array(n, text, before_turn) ORDER BY n), '[]') FROM messages
        WHERE run = r.id AND n > coalesce((summary.result ->> 'messages')::integer, 0)) AS messages,
       coalesce((SELECT attempt FROM live_text WHERE run = r.id AND turn = :key), 0) AS attempts_shown
FROM current_run(:run, :execution) r
CROSS JOIN LATERAL (
    SELECT CASE WHEN recorded_steps(r.id, :key) IS NULL THEN claim_call(r.id, :key, :worker) END AS claim OFFSET 0
) c
LEFT JOIN LATERAL (
    SELECT result FROM turns WHERE run = r.id AND stage = 'summarize' ORDER BY first_step DESC LIMIT 1
) summary ON true;

-- name: record_turn
-- Write a turn, and return its steps.
SELECT record_turn(:run, :turn, :steps, :header, :messages_read, :charge, :token_ratio);

-- name: load_step
-- A step and a claim on it, with the earlier calls of its tool that crashed or may have run.
SELECT claim, s.step_number, s.status, s.tool_name, s.tool_args, s.concludes, s.approval,
       s.approved_tool, s.started_by, s.idempotency_key, r.token_ratio,
       (SELECT question FROM turns WHERE run = s.run AND key = s.turn) AS question,
       (SELECT coalesce(json_agg(u), '[]') FROM (
            SELECT step_number AS step, tool_args AS args, idempotency_key AS key, crashed FROM steps
            WHERE run = r.id AND (uncertain OR crashed) AND tool_name = s.tool_name
            UNION ALL
            SELECT NULL, args, key, false FROM jsonb_to_recordset(r.unknown_calls) AS (tool text, args json, key text)
            WHERE tool = s.tool_name
        ) u WHERE NOT EXISTS (
            SELECT FROM steps WHERE run = r.id AND idempotency_key = u.key AND status = 'completed')
       ) AS unsettled
FROM current_run(:run, :execution) r
CROSS JOIN LATERAL (SELECT claim_call(r.id, :key, :worker) AS claim OFFSET 0) c
-- Naming the claim has the step read after it, when no other worker can be about to finish it.
CROSS JOIN LATERAL read_step(r.id, CASE WHEN claim IS NULL THEN :step::integer ELSE :step END) s;

-- name: release_call
-- Give up a claim on a call that has no result, keeping its counts.
WITH lost AS (UPDATE charges SET state = 'lost' WHERE run = :run AND call = :key AND state = 'reserved')
UPDATE calls SET worker = NULL, attempts = greatest(attempts, :attempts), failures = greatest(failures, :failures)
WHERE run = :run AND key = :key AND worker = :worker;

-- name: suspend_step
-- Have a step wait for a person or a worker.
SELECT * FROM suspend_step(:run, :execution, :step, :waiting_for, :reason, :key, :tool);

-- name: mark_step_started
-- Mark a call that must not be repeated as begun.
SELECT mark_step_started(:run, :execution, :step, :attempt, :key);

-- name: unmark_step_started
-- Remove the mark, because the tool says that the call had no effect.
UPDATE steps SET started_by = NULL
WHERE run = :run AND step_number = :step AND completed_at IS NULL AND started_by = :attempt;

-- name: complete_step
-- Write a step's result.
SELECT step_number, status, tool_name, tool_args, concludes FROM complete_step(:run, :step, :result);

-- name: set_run_reason
-- Show what holds the run up, and for how many seconds.
SELECT set_run_reason(id, :reason, clock_timestamp() + make_interval(secs => :wait))
FROM lock_run(:run, :execution);

-- name: lower_limits
-- Remember how small the model's server has shown its limits to be.
UPDATE runs SET
    context_window = least(context_window, :window), prompt_limit = least(prompt_limit, :limit)
WHERE id = :run AND execution = :execution
RETURNING context_window, prompt_limit;

-- name: spending
-- What counts against the run's budgets.
SELECT * FROM spending WHERE id = :run;

-- name: reserve
-- Reserve the most that a model call can cost.
SELECT reserve(:run, :execution, :charge, :token_limit, :cost_limit);

-- name: settle_charge
-- Record the cost of a model call that made no turn.
SELECT settle_charge(:run, :id, :model, :state, :tokens, :cost);

-- name: stop_calls
-- Stop the steps in flight, and say how far the run has come.
SELECT stop_calls(id), set_run_reason(id, NULL, NULL), run_position(id) AS position,
       EXISTS (SELECT FROM steps WHERE run = id AND completed_at IS NULL) AS has_unfinished_steps
FROM lock_run(:run, :execution);

-- name: answer
-- The answer that a concluding step holds.
SELECT coalesce(t.result ->> 'answer', s.tool_result, t.text) AS text,
       t.result -> 'citations' AS citations, s.output
FROM steps s JOIN turns t ON t.run = s.run AND t.key = s.turn
WHERE s.run = :run AND s.step_number = :step;

-- name: finish_run
-- End the run. No row if it has more to do.
SELECT run_id, status, final_answer, output FROM finish_run(
    :run, :execution, :position, :status, :reason, :error, :answer, :output, :citations);

-- name: write_live_text
-- Store the text so far of many model calls, and wake their readers.
WITH written AS (
    INSERT INTO live_text
    SELECT d.* FROM unnest(:runs::uuid[], :turns::text[], :stages::text[], :attempts::integer[], :texts::text[])
        AS d (run, turn, stage, attempt, text)
    WHERE EXISTS (SELECT FROM runs WHERE id = d.run AND completed_at IS NULL)
        AND NOT EXISTS (SELECT FROM turns WHERE run = d.run AND key = d.turn)
    ON CONFLICT (run, turn) DO UPDATE SET attempt = excluded.attempt, text = excluded.text
    WHERE excluded.attempt >= live_text.attempt
    RETURNING run)
SELECT pg_notify('perdure', run::text) FROM written;
