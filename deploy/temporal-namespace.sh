# Creates the namespace, keeping histories for 100 years so that old runs still replay.
set -eu

# Temporal's port opens some seconds before it answers.
for _ in $(seq 60); do
    temporal operator namespace describe --namespace "$TEMPORAL_NAMESPACE" >/dev/null 2>&1 && exit
    temporal operator namespace create --namespace "$TEMPORAL_NAMESPACE" --retention 36500d && exit
    sleep 2
done
echo "Cannot create the namespace $TEMPORAL_NAMESPACE. See: docker compose logs temporal" >&2
exit 1
