"""What a model call costs, from the settings or from the offline tables of genai-prices."""

from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice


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
    if (price := _published(name, url)) is None:
        return None
    from genai_prices import Usage  # Slow to import, so not at the top.

    usage = Usage(
        input_tokens=input_tokens, output_tokens=output_tokens, cache_read_tokens=cached_tokens
    )
    return float(price.calc_price(usage)["total_price"])


@lru_cache(maxsize=1024)
def _published(name: str, url: str | None) -> "ModelPrice | None":
    from genai_prices import Usage, calc_price

    try:
        return calc_price(Usage(), name, provider_api_url=url).model_price
    except LookupError:
        # A gateway's address is not in the tables, but the model's name may be.
        return _published(name, None) if url else None
