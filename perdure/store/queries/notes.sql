-- name: steps
-- The steps from which a run's notes are read.
SELECT t.branch, t.stage, t.question, t.result, s.step_number, s.status, s.tool_name, s.concludes,
       CASE WHEN t.stage IN ('plan', 'reflect') THEN s.tool_args END AS tool_args,
       CASE WHEN s.concludes THEN coalesce(s.tool_result, t.text) ELSE left(s.tool_result, 300) END AS text,
       EXISTS (SELECT FROM passages p WHERE p.run = s.run AND p.step_number = s.step_number) AS read
FROM turns t
JOIN steps s ON s.run = t.run AND s.step_number >= t.first_step AND s.step_number < t.first_step + t.steps
WHERE t.run = :run AND t.stage IN ('recall', 'plan', 'research', 'reflect')
ORDER BY s.step_number;

-- name: heading
-- How a recalled run is named.
SELECT run_id, goal, (created_at AT TIME ZONE 'UTC')::date::text AS date FROM runs WHERE id = :run;
