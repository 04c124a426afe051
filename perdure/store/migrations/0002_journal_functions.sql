-- Every change to a run is one of the functions below: one round trip, one transaction, and the
-- run's row lock from its first write to its commit. So events commit in the order of their ids.

CREATE FUNCTION emit(_run uuid, _kind text, _step integer, _data json) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE _id integer;
BEGIN
    UPDATE runs SET last_event_id = last_event_id + 1 WHERE id = _run RETURNING last_event_id INTO _id;
    INSERT INTO events VALUES (_run, _id, _kind, _step, _data);
    PERFORM pg_notify('perdure', _run::text);
END $$;

CREATE FUNCTION emit_step(_run uuid, _step integer, _status text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM emit(_run, 'step', _step, json_build_object('status', _status));
END $$;

CREATE FUNCTION emit_status(_run uuid) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM emit(id, 'status', NULL,
        json_build_object('status', status, 'reason', reason, 'waiting_until', waiting_until))
    FROM runs WHERE id = _run;
END $$;

CREATE FUNCTION queue_webhook(_run uuid, _type text, _step integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO webhooks (run, task_queue, body)
    SELECT r.id, r.task_queue, json_build_object(
        'type', _type,
        'timestamp', clock_timestamp(),
        'data', (SELECT to_jsonb(s) - 'id' - 'position' FROM run_summaries s WHERE s.id = r.id)
            || jsonb_build_object('step', (
                SELECT to_jsonb(s) - 'run' FROM step_documents s
                WHERE s.run = r.id AND s.step_number = _step)))
    FROM runs r
    WHERE r.id = _run AND EXISTS (
        SELECT FROM workers w WHERE w.task_queue = r.task_queue AND (w.profile ->> 'webhook')::boolean);
END $$;

-- Say what holds an open run up, if anything. A step that awaits a person comes first.
CREATE FUNCTION restate(_run uuid, _reason text, _until timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _approval text := (
        SELECT format('Step %s (%s) needs approval.', step_number, tool_name) FROM steps
        WHERE run = _run AND status = 'waiting' ORDER BY step_number LIMIT 1);
BEGIN
    UPDATE runs SET
        status = CASE WHEN _approval IS NULL AND _until IS NULL THEN 'running' ELSE 'waiting' END,
        reason = coalesce(_approval, _reason),
        waiting_until = _until
    WHERE id = _run AND (reason, waiting_until) IS DISTINCT FROM (coalesce(_approval, _reason), _until);
    IF FOUND THEN PERFORM emit_status(_run); END IF;
END $$;

-- End a run, unless it has ended. Steps in flight are kept, as cancelled.
CREATE FUNCTION close_run(
    _run uuid, _status text, _reason text, _error text, _answer text, _output json, _citations json
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE _step integer;
BEGIN
    UPDATE runs SET
        status = _status, reason = _reason, waiting_until = NULL, error = _error,
        final_answer = _answer, output = _output, citations = coalesce(_citations, '[]'),
        completed_at = clock_timestamp(), unsignalled = false
    WHERE id = _run AND completed_at IS NULL;
    IF NOT FOUND THEN RETURN; END IF;
    FOR _step IN
        WITH stopped AS (
            UPDATE steps SET status = 'cancelled'
            WHERE run = _run AND status IN ('running', 'waiting') RETURNING step_number)
        SELECT step_number FROM stopped ORDER BY 1
    LOOP PERFORM emit_step(_run, _step, 'cancelled'); END LOOP;
    DELETE FROM drafts WHERE run = _run;
    PERFORM emit_status(_run);
    PERFORM emit(_run, 'done', NULL, NULL);
    PERFORM pg_notify('perdure', _run || ' ended');
    PERFORM queue_webhook(_run, 'run.' || _status, NULL);
END $$;

-- Hand a run to another execution (null: to the next that asks), and take back its ending.
CREATE FUNCTION reopen_run(_run uuid, _execution text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE _step integer;
BEGIN
    UPDATE runs SET
        execution = _execution,
        executions = array_remove(executions, _execution) || array_remove(ARRAY[_execution], NULL)
    WHERE id = _run;
    UPDATE runs SET
        status = 'running', reason = NULL, error = NULL, final_answer = NULL, output = NULL,
        citations = '[]', completed_at = NULL, opened_at = now()
    WHERE id = _run AND completed_at IS NOT NULL;
    IF NOT FOUND THEN RETURN; END IF;
    DELETE FROM events WHERE run = _run AND kind = 'done';
    PERFORM emit_status(_run);
    FOR _step IN
        WITH revived AS (
            UPDATE steps SET status = 'running'
            WHERE run = _run AND status = 'cancelled' RETURNING step_number)
        SELECT step_number FROM revived ORDER BY 1
    LOOP PERFORM emit_step(_run, _step, 'running'); END LOOP;
END $$;

-- The run, if this execution may work on it. That stops a frozen worker that wakes too late.
-- Only a reset brings an execution that knows the run's id without having opened it.
CREATE FUNCTION fence(_run uuid, _execution text) RETURNS runs
LANGUAGE plpgsql AS $$
DECLARE r runs;
BEGIN
    SELECT * INTO r FROM runs WHERE id = _run;
    IF FOUND AND _execution <> ALL (r.executions) THEN
        PERFORM reopen_run(_run, _execution);
        SELECT * INTO r FROM runs WHERE id = _run;
    END IF;
    IF r.execution IS DISTINCT FROM _execution OR r.completed_at IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'superseded';
    END IF;
    RETURN r;
END $$;

CREATE FUNCTION hold(_run uuid, _execution text) RETURNS runs
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM runs WHERE id = _run FOR NO KEY UPDATE;
    RETURN fence(_run, _execution);
END $$;

-- Give a run to a workflow that has just begun, if it is that workflow's to take.
CREATE FUNCTION claim_run(_run_id text, _execution text, _first_execution text, _model text)
RETURNS SETOF runs
LANGUAGE plpgsql AS $$
DECLARE r runs;
BEGIN
    SELECT * INTO r FROM runs WHERE run_id = _run_id FOR NO KEY UPDATE;
    IF NOT FOUND THEN RETURN; END IF;
    IF _execution <> ALL (r.executions) THEN
        IF r.execution IS NULL AND r.completed_at IS NULL THEN  -- started, forked or resumed
            UPDATE runs SET model = coalesce(request ->> 'model', _model) WHERE id = r.id;
            PERFORM reopen_run(r.id, _execution);
        ELSIF _first_execution = ANY (r.executions) THEN  -- continued as new, or reset
            PERFORM reopen_run(r.id, _execution);
        END IF;
    END IF;
    RETURN QUERY SELECT * FROM runs WHERE id = r.id;
END $$;

-- A workflow's own ending. An answer does not end a run that a person has since spoken to.
CREATE FUNCTION finish_run(
    _run uuid, _execution text, _position integer,
    _status text, _reason text, _error text, _answer text, _output json, _citations json
) RETURNS SETOF runs
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM runs WHERE id = _run FOR NO KEY UPDATE;
    IF NOT EXISTS (
        SELECT FROM runs WHERE id = _run AND execution = _execution AND completed_at IS NOT NULL
    ) THEN
        PERFORM fence(_run, _execution);
        IF _status = 'completed' AND (
            EXISTS (SELECT FROM messages WHERE run = _run AND read_by IS NULL)
            OR EXISTS (SELECT FROM turns WHERE run = _run AND thread = 'main' AND number > _position)
        ) THEN RETURN; END IF;
        PERFORM close_run(_run, _status, _reason, _error, _answer, _output, _citations);
    END IF;
    RETURN QUERY SELECT * FROM runs WHERE id = _run;
END $$;

-- The steps of a recorded turn, as far as a workflow cares; null if it is not recorded.
CREATE FUNCTION recorded(_run uuid, _key text) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE _first integer; _count integer;
BEGIN
    SELECT first_step, steps INTO _first, _count FROM turns WHERE run = _run AND key = _key;
    IF NOT FOUND THEN RETURN NULL; END IF;
    RETURN (
        SELECT json_agg(s ORDER BY step_number) FROM (
            SELECT step_number, status, tool_name, tool_args, concludes FROM steps
            WHERE run = _run AND step_number >= _first AND step_number < _first + _count) s);
END $$;

-- Write a turn and its steps. The first write of a key wins, and every attempt gets that record.
CREATE FUNCTION record_turn(
    _run uuid, _execution text, _turn json, _steps json, _brief json,
    _messages_read integer, _reservation uuid, _token_ratio double precision
) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    r runs := hold(_run, _execution);
    t turns := json_populate_record(NULL::turns, _turn);
    s steps;
    _step integer := r.step_count;
BEGIN
    t.run := _run;
    t.first_step := r.step_count + 1;
    t.steps := json_array_length(_steps);
    t.inherited := false;
    INSERT INTO turns SELECT t.* ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN RETURN recorded(_run, t.key); END IF;

    IF _brief IS NOT NULL THEN
        INSERT INTO briefs VALUES (_run, t.recipe ->> 'brief', _brief) ON CONFLICT DO NOTHING;
    END IF;
    IF _messages_read > 0 THEN
        UPDATE messages SET read_by = t.key, before_turn = t.number
        WHERE run = _run AND n <= _messages_read AND read_by IS NULL;
    END IF;
    IF _reservation IS NOT NULL THEN DELETE FROM reservations WHERE id = _reservation; END IF;
    DELETE FROM drafts WHERE run = _run AND turn = t.key;
    UPDATE runs SET
        step_count = step_count + t.steps, rounds = greatest(rounds, t.round),
        total_tokens = total_tokens + t.tokens, total_cost = total_cost + t.cost,
        total_latency_ms = total_latency_ms + t.model_ms,
        model = coalesce(model, t.model), token_ratio = coalesce(_token_ratio, token_ratio)
    WHERE id = _run;
    IF r.reason IS NOT NULL AND coalesce(r.waiting_until, now()) <= now() THEN
        PERFORM restate(_run, NULL, NULL);
    END IF;
    FOR s IN SELECT * FROM json_populate_recordset(NULL::steps, _steps) LOOP
        _step := _step + 1;
        INSERT INTO steps (
            run, step_number, turn, status, tool_name, tool_args, tool_result, concludes, completed_at)
        VALUES (
            _run, _step, t.key, s.status, s.tool_name, s.tool_args, s.tool_result, s.concludes,
            CASE WHEN s.status <> 'running' THEN clock_timestamp() END);
        PERFORM emit_step(_run, _step, s.status);
    END LOOP;
    RETURN recorded(_run, t.key);
END $$;

-- Write what came of a step. The first result wins.
CREATE FUNCTION complete_step(
    _run uuid, _execution text, _step integer, _status text, _result text,
    _concludes boolean, _uncertain boolean, _ms integer, _attempt integer
) RETURNS steps
LANGUAGE plpgsql AS $$
DECLARE r runs := hold(_run, _execution); s steps;
BEGIN
    UPDATE steps SET
        status = _status, tool_result = _result, concludes = _concludes, uncertain = _uncertain,
        tool_ms = _ms, tool_attempt = _attempt, completed_at = clock_timestamp()
    WHERE run = _run AND step_number = _step AND completed_at IS NULL
    RETURNING * INTO s;
    IF FOUND THEN
        UPDATE runs SET total_latency_ms = total_latency_ms + _ms WHERE id = _run;
        PERFORM emit_step(_run, _step, _status);
        IF r.status = 'waiting' AND r.waiting_until IS NULL THEN PERFORM restate(_run, NULL, NULL); END IF;
    ELSE
        SELECT * INTO s FROM steps WHERE run = _run AND step_number = _step;
    END IF;
    RETURN s;
END $$;

-- Mark a call as begun, unless another attempt has. Says whether the mark is this attempt's.
CREATE FUNCTION begin_step(_run uuid, _execution text, _step integer, _attempt text, _key text)
RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM hold(_run, _execution);
    UPDATE steps SET started_by = _attempt, idempotency_key = _key
    WHERE run = _run AND step_number = _step AND completed_at IS NULL
        AND coalesce(started_by, _attempt) = _attempt;
    RETURN FOUND;
END $$;

CREATE FUNCTION await_approval(_run uuid, _execution text, _step integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM hold(_run, _execution);
    UPDATE steps SET status = 'waiting'
    WHERE run = _run AND step_number = _step AND status = 'running' AND approval IS NULL;
    IF NOT FOUND THEN RETURN; END IF;
    PERFORM emit_step(_run, _step, 'waiting');
    PERFORM restate(_run, NULL, NULL);
    PERFORM queue_webhook(_run, 'run.approval_needed', _step);
END $$;

-- Record a person's decision. Says whether the step was waiting for one.
CREATE FUNCTION decide_step(_run uuid, _step integer, _approval json, _args json) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM runs WHERE id = _run FOR NO KEY UPDATE;
    UPDATE steps SET
        status = 'running', approval = _approval, tool_args = coalesce(_args, tool_args),
        proposed_args = CASE WHEN _args::jsonb <> tool_args::jsonb THEN tool_args END
    WHERE run = _run AND step_number = _step AND status = 'waiting';
    IF NOT FOUND THEN RETURN false; END IF;
    UPDATE runs SET unsignalled = true WHERE id = _run;
    PERFORM emit_step(_run, _step, 'running');
    PERFORM restate(_run, NULL, NULL);
    RETURN true;
END $$;

-- Set budget aside, if all that is spent and set aside then stays within both limits.
CREATE FUNCTION reserve(
    _run uuid, _execution text, _id uuid, _tokens bigint, _cost double precision,
    _token_limit double precision, _cost_limit double precision
) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE r runs := hold(_run, _execution);
BEGIN
    INSERT INTO reservations
    SELECT _id, _run, _tokens, _cost FROM reservations WHERE run = _run AND id <> _id
    HAVING r.total_tokens + coalesce(sum(tokens), 0) + _tokens <= _token_limit
       AND coalesce(r.total_cost, 0) + coalesce(sum(cost), 0) + _cost <= _cost_limit
    ON CONFLICT (id) DO UPDATE SET tokens = excluded.tokens;
    RETURN FOUND;
END $$;

-- Number a source, or find the number that it has.
CREATE FUNCTION add_source(
    _run uuid, _step integer, _key text, _url text, _title text, _text text, _retrieved_at timestamptz
) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE _n integer;
BEGIN
    PERFORM FROM runs WHERE id = _run FOR NO KEY UPDATE;
    SELECT n INTO _n FROM sources WHERE run = _run AND key = _key;
    IF NOT FOUND THEN
        INSERT INTO sources
        SELECT _run, coalesce(max(n), 0) + 1, _key, _url, _title, _text, _retrieved_at, _step
        FROM sources WHERE run = _run
        RETURNING n INTO _n;
    END IF;
    RETURN _n;
END $$;

-- The turns of a thread as a model sees them afterwards, each result cut to `_longest` characters.
CREATE FUNCTION exchanges(_run uuid, _thread text, _first integer, _last integer, _longest integer)
RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT coalesce(json_agg(e ORDER BY number), '[]') FROM (
            SELECT t.number, t.model, t.text, t.calls, t.echo, t.recipe ->> 'brief' AS brief, (
                SELECT json_agg(json_build_array(
                    step_number, left(tool_result, _longest), length(tool_result),
                    completed_at IS NOT NULL, CASE WHEN proposed_args IS NOT NULL THEN tool_args::text END
                ) ORDER BY step_number)
                FROM steps
                WHERE run = _run AND step_number >= t.first_step AND step_number < t.first_step + t.steps
            ) AS results
            FROM turns t WHERE t.run = _run AND t.thread = _thread AND t.number BETWEEN _first AND _last) e);
END $$;
