"""A run's limits for the command line and the page, read from the contract."""

from perdure.contracts import Output, Run, RunRequest, Status


class Limit(Output):
    default: int | None = None
    """Of a new run. Null is no limit."""
    minimum: int = 0
    maximum: int


REQUEST_FIELDS = RunRequest.model_json_schema()["properties"]
LIMITS = {
    name: Limit(**field, **field.get("anyOf", [{}])[0])
    for name, field in REQUEST_FIELDS.items()
    if field.get("anyOf", [field])[0].get("type") in ("integer", "number")
}


def raised_limits(run: Run) -> dict[str, int | float]:
    """The changes to suggest for a resume: each limit that may have stopped the run, doubled."""
    names = {Status.MAX_ITER: ["max_iter"], Status.OVER_BUDGET: ["max_tokens", "max_cost"]}
    return {
        name: min(2 * value, LIMITS[name].maximum)
        for name in names.get(run.status, [])
        if (value := getattr(run.request, name))
    }
