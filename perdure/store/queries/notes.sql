-- name: steps
-- The steps from which a run's notes are read.
SELECT t.branch, t.stage, t.number, t.question, s.step_number, s.status, s.tool_name, s.concludes,
       CASE WHEN t.stage IN ('plan', 'reflect') THEN s.tool_args END AS tool_args,
       CASE WHEN t.stage = 'plan' THEN s.proposed_args END AS proposed_args,
       t.result -> 'notes' AS recalled, t.result ->> 'body' AS body, t.result ->> 'answer' AS answer,
       (SELECT json_object_agg(c ->> 'source', c -> 'read_as')
        FROM json_array_elements((t.result -> 'citations')::json) c) AS numbers,
       CASE WHEN s.concludes THEN coalesce(s.tool_result, t.text) ELSE left(s.tool_result, 300) END AS text,
       EXISTS (SELECT FROM passages p WHERE p.run = s.run AND p.step_number = s.step_number) AS read
FROM turns t
JOIN steps s ON s.run = t.run AND s.step_number >= t.first_step AND s.step_number < t.first_step + t.steps
WHERE t.run = :run
    AND (t.stage IN ('recall', 'plan', 'research', 'reflect') OR t.stage = 'verify' AND s.concludes)
ORDER BY s.step_number;

-- name: heading
-- How a recalled run is named: a follow-up by its own question.
SELECT run_id, coalesce((
           SELECT result ->> 'topic' FROM turns WHERE run = :run AND stage = 'persist'
           ORDER BY first_step DESC LIMIT 1), goal) AS goal,
       (created_at AT TIME ZONE 'UTC')::date::text AS date
FROM runs WHERE id = :run;

-- name: passages
-- The passages that one step showed, longest first.
SELECT source, start, text, page FROM passages WHERE run = :run AND step_number = :step
ORDER BY length(text) DESC;

-- name: result
-- What the turn that holds a step left for later turns.
SELECT t.result FROM steps s JOIN turns t ON t.run = s.run AND t.key = s.turn
WHERE s.run = :run AND s.step_number = :step;

-- name: sections
-- The sections that were written for the outline which begins at a step, in its order.
SELECT result ->> 'section' AS text FROM turns
WHERE run = :run AND stage = 'synthesize' AND (result ->> 'outline')::integer = :outline
ORDER BY number;

-- name: verdicts
-- What the judge has said of a draft, the first look before the second.
SELECT result FROM turns
WHERE run = :run AND stage = 'verify' AND result -> 'verdicts' IS NOT NULL
    AND (result ->> 'draft')::integer = :draft
ORDER BY number;
