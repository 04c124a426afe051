-- name: lock
SELECT pg_advisory_xact_lock(hashtext('perdure.workers'));

-- name: live
-- A worker that was killed has lost its connections. One that froze has stopped reporting.
SELECT name, profile FROM workers
WHERE task_queue = :task_queue AND seen_at > now() - interval '30 seconds'
    AND name IN (SELECT application_name FROM pg_stat_activity)
ORDER BY profile IS NULL, seen_at DESC;

-- name: publish
WITH replaced AS (
    DELETE FROM workers
    WHERE task_queue = :task_queue AND name <> :name AND :profile::json IS NOT NULL
        AND name NOT IN (SELECT application_name FROM pg_stat_activity WHERE application_name IS NOT NULL)
        AND seen_at < now() - interval '30 seconds')
INSERT INTO workers (name, task_queue, profile) VALUES (:name, :task_queue, :profile)
ON CONFLICT (name) DO UPDATE SET profile = excluded.profile, seen_at = now();

-- name: report
UPDATE workers SET seen_at = now() WHERE name = :name RETURNING name;

-- name: renew
WITH lapsed AS (DELETE FROM leases WHERE worker <> :worker AND until < now() - interval '1 hour')
INSERT INTO leases VALUES (:worker, :calls, now() + make_interval(secs => :seconds))
ON CONFLICT (worker) DO UPDATE SET calls = excluded.calls, until = excluded.until;

-- name: is_held
SELECT EXISTS (SELECT FROM leases WHERE worker <> :worker AND until > now() AND :call = ANY (calls));

-- name: is_open
SELECT execution = :execution FROM open_runs WHERE run_id = :run_id;

-- name: open_runs
SELECT * FROM open_runs WHERE task_queue = :task_queue AND position > :after
ORDER BY position LIMIT :limit;

-- name: urgent_runs
SELECT * FROM open_runs WHERE task_queue = :task_queue AND (unsignalled OR execution IS NULL AND overdue)
ORDER BY random() LIMIT :limit;

-- name: named_runs
SELECT * FROM open_runs WHERE task_queue = :task_queue AND run_id = ANY (:run_ids);

-- name: running
SELECT run_id FROM open_runs WHERE task_queue = :task_queue AND status = 'running' ORDER BY position;

-- name: just_ended
SELECT run_id, execution FROM runs
WHERE task_queue = :task_queue AND completed_at > now() - interval '10 seconds'
ORDER BY completed_at DESC LIMIT 100;

-- name: drop_stale_drafts
DELETE FROM drafts d
WHERE EXISTS (SELECT FROM turns WHERE run = d.run AND key = d.turn)
    OR NOT EXISTS (SELECT FROM runs WHERE id = d.run AND completed_at IS NULL);

-- name: lease_webhooks
UPDATE webhooks SET attempts = attempts + 1, due_at = now() + make_interval(secs => :lease)
WHERE id IN (
    SELECT id FROM webhooks WHERE task_queue = :task_queue AND due_at <= now()
    ORDER BY due_at LIMIT :limit FOR UPDATE SKIP LOCKED)
RETURNING id, body::text, attempts;

-- name: put_off_webhook
UPDATE webhooks SET due_at = now() + make_interval(secs => :delay) WHERE id = :id;

-- name: drop_webhook
DELETE FROM webhooks WHERE id = :id;
