"""What a model call costs, from the settings or from the offline tables of genai-prices."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple


class _Rates(NamedTuple):
    """Dollars per million tokens, for prompts of more than `above` tokens."""

    above: int
    input: float
    cached: float
    output: float


def cost(
    name: str,
    input_tokens: int,
    output_tokens: int,
    *,
    cached_tokens: int = 0,
    prices: Mapping[str, tuple[float, float]],
    url: str | None = None,
) -> float | None:
    """US dollars, or None if the model's price is unknown.

    Args:
        cached_tokens: The part of `input_tokens` that the provider had cached.
        prices: `PERDURE_MODEL_PRICES`, which comes first.
        url: The base URL, since an open model's price depends on who serves it.
    """
    if name in prices:
        return (input_tokens * prices[name][0] + output_tokens * prices[name][1]) / 1e6
    for rates in _published(name, url):
        if input_tokens > rates.above:
            read = (input_tokens - cached_tokens) * rates.input + cached_tokens * rates.cached
            return (read + output_tokens * rates.output) / 1e6
    return None


@lru_cache(maxsize=1024)
def _published(name: str, url: str | None) -> tuple[_Rates, ...]:
    """A model's rates as floats, highest tier first: the library takes 100 µs for each sum."""
    from genai_prices import Usage, calc_price
    from genai_prices.types import TieredPrices

    try:
        price = calc_price(Usage(), name, provider_api_url=url).model_price
    except LookupError:
        # A gateway's address says nothing, but the name may.
        return _published(name, None) if url else ()
    read, wrote = price.input_mtok or 0, price.output_mtok or 0
    columns = (read, price.cache_read_mtok or read, wrote)
    starts = {tier.start for c in columns if isinstance(c, TieredPrices) for tier in c.tiers}

    def rates(above: int) -> _Rates:
        reached = (
            [c.base, *(tier.price for tier in c.tiers if tier.start <= above)][-1]
            if isinstance(c, TieredPrices)
            else c
            for c in columns
        )
        return _Rates(above, *map(float, reached))

    return tuple(rates(above) for above in sorted({-1, *starts}, reverse=True))
