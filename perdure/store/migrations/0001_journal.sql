-- The journal: runs, their turns and steps, and the events that report them.

CREATE EXTENSION IF NOT EXISTS pg_trgm SCHEMA public;

CREATE TABLE runs (
    id               uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    position         bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    run_id           text NOT NULL UNIQUE,
    kind             text NOT NULL,
    goal             text NOT NULL,
    lower_goal       text,  -- a search too short for trigrams, such as a Chinese word, reads them all
    request          json NOT NULL,  -- with the changes of each resume
    fingerprint      text NOT NULL,  -- of the first request
    task_queue       text NOT NULL,
    parent_run_id    text,           -- no foreign key: a fork outlives its parent
    model            text,

    status           text NOT NULL DEFAULT 'running',
    reason           text,
    waiting_until    timestamptz,
    error            text,
    final_answer     text,
    output           json,
    citations        json NOT NULL DEFAULT '[]',
    created_at       timestamptz NOT NULL DEFAULT now(),
    opened_at        timestamptz NOT NULL DEFAULT now(),  -- the start, or the latest resume
    completed_at     timestamptz,

    -- The Temporal execution that may write, null until a workflow opens the run; and all that have.
    execution        text,
    executions       text[] NOT NULL DEFAULT '{}',
    unsignalled      boolean NOT NULL DEFAULT false,  -- holds a decision that its workflow may not know of

    rounds           integer NOT NULL DEFAULT 0,
    step_count       integer NOT NULL DEFAULT 0,
    last_event_id    integer NOT NULL DEFAULT 0,
    total_tokens     bigint NOT NULL DEFAULT 0,
    total_cost       double precision DEFAULT 0,  -- null once a price is unknown
    total_latency_ms bigint NOT NULL DEFAULT 0,

    -- What the model's server has shown about itself.
    context_window   integer,
    prompt_limit     integer,
    token_ratio      double precision  -- its count of a prompt over ours
) WITH (fillfactor = 80);
CREATE INDEX ON runs (status, position);
CREATE INDEX ON runs (kind, position);
CREATE INDEX ON runs (created_at);
CREATE INDEX ON runs (task_queue, position) WHERE completed_at IS NULL;
CREATE INDEX ON runs (task_queue) WHERE completed_at IS NULL AND (unsignalled OR execution IS NULL);
CREATE INDEX ON runs USING gin (lower_goal gin_trgm_ops);

-- The opening of a prompt (system text, first message, tool schemas), stored once a run.
CREATE TABLE briefs (
    run   uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
    hash  text NOT NULL,
    brief json NOT NULL,
    PRIMARY KEY (run, hash)
);

-- One model call, or one decision that code made in its place.
CREATE TABLE turns (
    run              uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
    key              text NOT NULL,  -- chosen by the workflow: the same on every attempt
    thread           text NOT NULL,
    number           integer NOT NULL,
    stage            text NOT NULL,
    round            integer,
    question         text,
    first_step       integer NOT NULL,
    steps            integer NOT NULL,
    model            text,
    recipe           json,  -- how to put the exact prompt together again
    text             text,
    calls            json,
    echo             json,
    result           json,  -- what a stage made of it: notes, or a checked report
    tokens           integer NOT NULL,
    tokens_estimated boolean NOT NULL,
    cost             double precision,
    model_ms         integer NOT NULL,
    attempt          integer NOT NULL,
    inherited        boolean NOT NULL DEFAULT false,
    PRIMARY KEY (run, key)
);
CREATE INDEX ON turns (run, thread, number);
CREATE INDEX ON turns (run, first_step) WHERE stage = 'summarize';

CREATE TABLE steps (
    run             uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
    step_number     integer NOT NULL,
    turn            text NOT NULL,
    status          text NOT NULL,
    tool_name       text,
    tool_args       json,
    proposed_args   json,
    tool_result     text COMPRESSION lz4,
    concludes       boolean NOT NULL,  -- it holds its thread's answer
    approval        json,
    started_by      text,  -- the attempt that began a call which must not be repeated
    uncertain       boolean NOT NULL DEFAULT false,  -- such a call, with no known outcome
    idempotency_key text,  -- of such a call
    retries         integer NOT NULL DEFAULT 0,  -- that the tool asked for
    tool_attempt    integer NOT NULL DEFAULT 1,
    tool_ms         integer NOT NULL DEFAULT 0,
    decided_at      timestamptz NOT NULL DEFAULT clock_timestamp(),
    completed_at    timestamptz,
    PRIMARY KEY (run, step_number)
);
CREATE INDEX ON steps (run) WHERE uncertain;
CREATE INDEX ON steps (run, step_number) WHERE status = 'waiting';

-- What people say to a run. Rows that no turn has read are its inbox.
CREATE TABLE messages (
    run         uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
    n           integer NOT NULL,
    text        text NOT NULL,
    read_by     text,
    before_turn integer,
    PRIMARY KEY (run, n)
);

-- An event names its step and does not copy it, so a result is stored once.
CREATE TABLE events (
    run         uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
    id          integer NOT NULL,
    kind        text NOT NULL,
    step_number integer,
    data        json,
    PRIMARY KEY (run, id)
);

-- Model text as it is written. A crash may lose it: the retry writes it again.
CREATE UNLOGGED TABLE drafts (
    run     uuid NOT NULL,
    turn    text NOT NULL,
    stage   text NOT NULL,
    attempt integer NOT NULL,
    text    text NOT NULL,
    PRIMARY KEY (run, turn)
);

-- Budget set aside for calls in flight. An attempt that is lost never gives its share back.
CREATE TABLE reservations (
    id     uuid PRIMARY KEY,
    run    uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
    tokens bigint NOT NULL,
    cost   double precision NOT NULL
);
CREATE INDEX ON reservations (run);

CREATE TABLE sources (
    run          uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
    n            integer NOT NULL,
    key          text NOT NULL,
    url          text NOT NULL,
    title        text NOT NULL,
    text         text COMPRESSION lz4 NOT NULL,
    retrieved_at timestamptz NOT NULL,
    step_number  integer NOT NULL,  -- the step that first read it
    PRIMARY KEY (run, n),
    UNIQUE (run, key)
);

-- The parts of sources that each step put before the model, best first.
CREATE TABLE passages (
    run         uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
    step_number integer NOT NULL,
    source      integer NOT NULL,
    start       integer NOT NULL,
    rank        integer NOT NULL,
    page        integer,
    text        text NOT NULL,
    PRIMARY KEY (run, step_number, source, start)
);

-- The URLs that a run has come across, and so may open.
CREATE TABLE links (
    run  uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
    hash uuid NOT NULL,  -- the same for every spelling
    url  text NOT NULL,
    PRIMARY KEY (run, hash)
);

CREATE TABLE workers (
    name       text PRIMARY KEY,  -- also the application_name of its connections
    task_queue text NOT NULL,
    profile    json,
    seen_at    timestamptz NOT NULL DEFAULT now()
);

-- The activities that each worker has under way.
CREATE UNLOGGED TABLE leases (
    worker text PRIMARY KEY,
    calls  text[] NOT NULL,
    until  timestamptz NOT NULL
);

-- The outbox of webhooks, written in the transaction that they report.
CREATE TABLE webhooks (
    id          uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    run         uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
    task_queue  text NOT NULL,
    body        json NOT NULL,
    attempts    integer NOT NULL DEFAULT 0,
    due_at      timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX ON webhooks (task_queue, due_at);
CREATE INDEX ON webhooks (run);


-- The shapes in which runs and steps are read.

CREATE VIEW run_summaries AS
SELECT id, position, run_id, kind, goal, status, reason, waiting_until, created_at, completed_at,
       model, final_answer, output, total_tokens, total_latency_ms, total_cost, error,
       parent_run_id, rounds, step_count
FROM runs;

CREATE VIEW open_runs AS
SELECT run_id, position, task_queue, status, execution, executions, unsignalled,
       opened_at < now() - interval '2 seconds' AS overdue  -- for a workflow to have opened it
FROM runs WHERE completed_at IS NULL;

CREATE VIEW step_documents AS
SELECT s.run, s.step_number, t.stage, s.status, s.tool_name, s.tool_args, s.tool_result,
       CASE WHEN t.model IS NOT NULL THEN
           concat_ws(E'\n', nullif(t.text, ''), t.calls -> (s.step_number - t.first_step))
       END AS llm_response_raw,
       CASE WHEN first THEN nullif(t.text, '') END AS text,
       CASE WHEN first THEN t.tokens ELSE 0 END AS tokens_used,
       t.tokens_estimated,
       CASE WHEN first OR t.cost IS NULL THEN t.cost ELSE 0 END AS cost,
       CASE WHEN first THEN t.model_ms ELSE 0 END + s.tool_ms AS latency_ms,
       CASE WHEN first THEN t.model_ms ELSE 0 END AS model_ms,
       s.tool_ms, s.decided_at AS timestamp, s.completed_at, s.turn, t.round, t.question, t.model,
       t.attempt AS model_attempt, s.tool_attempt, s.approval, s.proposed_args, t.inherited,
       ARRAY(
           SELECT m.text FROM messages m
           WHERE first AND m.run = s.run AND m.read_by = s.turn ORDER BY m.n
       ) AS messages
FROM steps s
-- OFFSET 0 keeps this a lookup by key, whatever stale statistics say about a young run.
CROSS JOIN LATERAL (SELECT * FROM turns WHERE run = s.run AND key = s.turn OFFSET 0) t
CROSS JOIN LATERAL (SELECT s.step_number = t.first_step AS first) f;
