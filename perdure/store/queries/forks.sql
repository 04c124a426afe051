-- name: start_of_turn
SELECT t.first_step FROM steps s JOIN turns t ON t.run = s.run AND t.key = s.turn
WHERE s.run = :parent AND s.step_number = :step;

-- name: start_of_stage
SELECT coalesce(max(first_step + steps), 1) FROM turns
WHERE run = :parent AND first_step < :step AND stage <> (
    SELECT stage FROM turns WHERE run = :parent AND first_step <= :step ORDER BY first_step DESC LIMIT 1);

-- name: copy
WITH kept AS (
    SELECT * FROM turns WHERE run = :parent AND first_step < :cut
), copied_turns AS (
    INSERT INTO turns (
        run, key, thread, number, stage, round, question, first_step, steps, model, recipe, text,
        calls, echo, result, tokens, tokens_estimated, cost, model_ms, attempt, inherited)
    SELECT :run, key, thread, number, stage, round, question, first_step, steps, model, recipe, text,
           calls, echo, result, 0, false, 0, model_ms, attempt, true
    FROM kept
), copied_briefs AS (
    INSERT INTO briefs SELECT :run, hash, brief FROM briefs
    WHERE run = :parent AND hash IN (SELECT recipe ->> 'brief' FROM kept)
), copied_steps AS (
    -- An approval was for the parent's call. A call that the parent began keeps its mark.
    INSERT INTO steps (
        run, step_number, turn, status, tool_name, tool_args, proposed_args, tool_result, concludes,
        approval, started_by, uncertain, idempotency_key, tool_attempt, tool_ms, decided_at, completed_at)
    SELECT :run, step_number, turn, CASE WHEN completed_at IS NULL THEN 'running' ELSE status END,
           tool_name, tool_args, proposed_args, tool_result, concludes,
           CASE WHEN completed_at IS NOT NULL THEN approval END, started_by, uncertain,
           CASE WHEN started_by IS NOT NULL THEN idempotency_key END,
           tool_attempt, tool_ms, decided_at, completed_at
    FROM steps WHERE run = :parent AND step_number < :cut
    RETURNING step_number, status
), announced AS (
    INSERT INTO events
    SELECT :run, step_number, 'step', step_number, json_build_object('status', status) FROM copied_steps
), copied_messages AS (
    -- What was said just before the first turn that goes is said again to the turn in its place.
    INSERT INTO messages
    SELECT :run, m.n, m.text, kept.key, CASE WHEN kept.key IS NOT NULL THEN m.before_turn END
    FROM messages m
    LEFT JOIN turns reader ON reader.run = m.run AND reader.key = m.read_by
    LEFT JOIN kept ON kept.key = m.read_by
    WHERE m.run = :parent
        AND coalesce(reader.first_step, (SELECT step_count + 1 FROM runs WHERE id = :parent)) <= :cut
), copied_sources AS (
    INSERT INTO sources SELECT :run, n, key, url, title, text, retrieved_at, step_number
    FROM sources WHERE run = :parent AND step_number < :cut
), copied_passages AS (
    INSERT INTO passages SELECT :run, step_number, source, start, rank, page, text
    FROM passages WHERE run = :parent AND step_number < :cut
), copied_links AS (
    INSERT INTO links SELECT :run, hash, url FROM links WHERE run = :parent AND :cut > 1
)
UPDATE runs SET
    step_count = :cut - 1, last_event_id = :cut - 1, rounds = (SELECT coalesce(max(round), 0) FROM kept)
WHERE id = :run;
