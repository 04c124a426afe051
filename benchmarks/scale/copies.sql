-- Copies of real runs, whatever columns they have. `wanted` says what differs in each.
INSERT INTO runs OVERRIDING SYSTEM VALUE
SELECT copy.* FROM wanted w JOIN runs r ON r.run_id = w.original, json_populate_record(r, json_build_object(
    'id', w.id, 'position', nextval(pg_get_serial_sequence('runs', 'position')),
    'run_id', 'copy-' || w.n, 'goal', w.goal, 'lower_goal', lower(w.goal), 'status', w.status,
    'created_at', w.at, 'opened_at', w.at, 'completed_at', w.at + (r.completed_at - r.created_at)
)) copy
ORDER BY w.n;

DO $$
DECLARE part text;
BEGIN
    FOREACH part IN ARRAY ARRAY['prompt_headers', 'turns', 'steps', 'events', 'sources', 'passages'] LOOP
        EXECUTE format(
            'INSERT INTO %1$I SELECT copy.* FROM wanted w JOIN runs r ON r.run_id = w.original
             JOIN %1$I t ON t.run = r.id, json_populate_record(t, json_build_object(''run'', w.id)) copy
             ORDER BY w.n', part);
    END LOOP;
END $$;
