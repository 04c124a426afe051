# Creates Temporal's tables, or brings them up to this image's version.
set -eu
SQL_PASSWORD=$(cat /secrets/temporal/password)
export SQL_PASSWORD

migrate() {
    temporal-sql-tool --db "$1" setup-schema -v 0.0
    temporal-sql-tool --db "$1" update-schema -d "/etc/temporal/schema/postgresql/v12/$2/versioned"
}

migrate temporal temporal
migrate temporal_visibility visibility
