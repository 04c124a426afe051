-- psql runs this once, on an empty data folder. Neither login can open the other's databases.
\set temporal_password `cat "$SECRETS/temporal/password"`
\set perdure_password `cat "$SECRETS/perdure/password"`

CREATE ROLE temporal LOGIN PASSWORD :'temporal_password';
CREATE DATABASE temporal OWNER temporal;
CREATE DATABASE temporal_visibility OWNER temporal;

-- CREATEROLE, for the login with which db_query reads the sample catalog and nothing else.
CREATE ROLE perdure_app LOGIN CREATEROLE PASSWORD :'perdure_password';
CREATE DATABASE perdure OWNER perdure_app;

REVOKE ALL ON DATABASE temporal, temporal_visibility, perdure FROM PUBLIC;

-- Only a superuser may do these. The limit keeps a model's query from filling the disk.
ALTER DATABASE perdure SET temp_file_limit = '2GB';
\connect perdure
CREATE EXTENSION vector;
