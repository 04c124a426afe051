# Makes each secret that is missing, and says how to get into the page.
set -eu
cd "$SECRETS"
umask 022 # Each image has its own user. What guards a secret is which containers mount its volume.

generate() {
    [ -s "$1" ] || head -c 32 /dev/urandom | od -A n -t x1 -v | tr -d ' \n' >"$1"
}

generate postgres/password
generate temporal/password
generate perdure/password
generate perdure/PERDURE_API_TOKEN
echo "postgresql://perdure_app:$(cat perdure/password)@$POSTGRES_ADDRESS/perdure" \
    >perdure/PERDURE_DATABASE_URL

# The command and not the token itself, because logs get shipped and shared.
echo "Perdure will be at $PAGE"
echo "Sign in with PERDURE_API_TOKEN if you set it, or else with what this prints:"
echo "  docker compose exec api cat /secrets/perdure/PERDURE_API_TOKEN"
