-- name: create_login
-- Not a migration: a login may lack the right to do this, and a restored dump brings no roles.
DO $$
DECLARE
    login catalog_login;
BEGIN
    -- Workers that start together take turns on this row.
    SELECT * INTO login FROM catalog_login FOR UPDATE;
    IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = login.name) THEN
        EXECUTE format('CREATE ROLE %I LOGIN PASSWORD %L', login.name, login.password);
        EXECUTE format('GRANT CONNECT ON DATABASE %I TO %I', current_database(), login.name);
        EXECUTE format('GRANT USAGE ON SCHEMA perdure_catalog TO %I', login.name);
        EXECUTE format('GRANT SELECT ON perdure_catalog.products TO %I', login.name);
        EXECUTE format('ALTER ROLE %I SET search_path = perdure_catalog', login.name);
        IF current_setting('is_superuser')::boolean THEN
            EXECUTE format('ALTER ROLE %I SET temp_file_limit = %L', login.name, '256MB');
        END IF;
    END IF;
END $$

-- name: login
-- The catalog's login.
SELECT name AS "user", password, current_database() AS database FROM catalog_login
