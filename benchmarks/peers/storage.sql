-- For each table of a database, a query for the bytes of its values: as Postgres keeps them on
-- disk, compressed where it can, and uncompressed. Indexes and page overhead are left out.
SELECT format(
    'SELECT coalesce(sum(%s), 0)::bigint, coalesce(sum(%s), 0)::bigint FROM %I.%I',
    string_agg(format('coalesce(pg_column_size(%I), 0)', column_name), ' + '),
    string_agg(format(CASE
        WHEN data_type IN ('text', 'bytea') THEN 'coalesce(octet_length(%I), 0)'
        WHEN data_type IN ('json', 'jsonb') THEN 'coalesce(octet_length(%I::text), 0)'
        ELSE 'coalesce(pg_column_size(%I), 0)'
    END, column_name), ' + '),
    table_schema, table_name)
FROM information_schema.columns JOIN information_schema.tables USING (table_schema, table_name)
WHERE table_type = 'BASE TABLE' AND table_schema NOT IN ('pg_catalog', 'information_schema')
GROUP BY table_schema, table_name
