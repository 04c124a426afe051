-- name: powers
-- What this login could still do inside a read-only transaction, through any role it can become.
SELECT
    current_setting('is_superuser')::boolean AS superuser,
    array(
        SELECT rolname::text FROM pg_roles
        WHERE pg_has_role(session_user, oid, 'MEMBER') AND (
            rolsuper OR rolreplication OR rolname IN (
                'pg_signal_backend', 'pg_execute_server_program',
                'pg_read_server_files', 'pg_write_server_files'
            )
        )
    ) AS roles

-- name: create_confinement
-- A query could undo SET ROLE, but Postgres refuses a change of role in a SECURITY DEFINER function.
CREATE FUNCTION pg_temp.confined(query text) RETURNS SETOF text[]
LANGUAGE plpgsql SECURITY DEFINER AS 'BEGIN RETURN QUERY EXECUTE query; END'

-- name: drop_powers
-- Have the confining function run as a role that can only read.
ALTER FUNCTION pg_temp.confined(text) OWNER TO pg_read_all_data

-- name: confined
-- Run a query inside that function.
SELECT pg_temp.confined(:query)

-- name: restrict
-- Make this transaction read-only and limit its time.
SELECT
    set_config('transaction_read_only', 'on', true),
    set_config('statement_timeout', :milliseconds, true),
    set_config('standard_conforming_strings', 'on', true)

-- name: tables
-- Each table that the login can read, with its columns.
SELECT concat(
    c.oid::regclass, '(',
    string_agg(quote_ident(attname) || ' ' || format_type(atttypid, NULL), ', ' ORDER BY attnum),
    ')', ' -- ' || left(obj_description(c.oid, 'pg_class'), 200)
)
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition
    AND nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'perdure')
    AND has_schema_privilege(n.oid, 'USAGE') AND has_column_privilege(c.oid, attnum, 'SELECT')
GROUP BY c.oid
ORDER BY pg_table_is_visible(c.oid) DESC, c.relname
LIMIT 500
