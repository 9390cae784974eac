#!/usr/bin/env bash
# An MLflow server on PostgreSQL, with authentication on. It has no default secret, and will not start without each.
set -euo pipefail
: "${PGHOST:?}" "${PGUSER:?}" "${PGDATABASE:?}" "${PGPASSWORD:?}"
: "${MLFLOW_AUTH_ADMIN_PASSWORD:?}" "${MLFLOW_FLASK_SERVER_SECRET_KEY:?}" "${ARTIFACTS:?}" "${ALLOWED_HOSTS:?}"

# The driver reads the PG variables, so no password stands in a URI, a file or the process list.
database="postgresql+psycopg2:///$PGDATABASE"
MLFLOW_AUTH_CONFIG_PATH="$(mktemp)"
cat > "$MLFLOW_AUTH_CONFIG_PATH" <<CONFIG
[mlflow]
default_permission = NO_PERMISSIONS
database_uri = $database
admin_username = admin
auth_cache_ttl_seconds = 60
CONFIG

export MLFLOW_AUTH_CONFIG_PATH MLFLOW_DISABLE_TELEMETRY=true MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
exec mlflow server --app-name basic-auth --backend-store-uri "$database" --artifacts-destination "$ARTIFACTS" \
  --host "${LISTEN:-127.0.0.1}" --port "${PORT:-5000}" --workers "${WORKERS:-2}" --allowed-hosts "$ALLOWED_HOSTS"
