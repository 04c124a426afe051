"""Counting tokens without a tokenizer."""


def count_tokens(text: str) -> int:
    """Estimate how many tokens a text is."""
    return (len(text.encode(errors="replace")) + 2) // 3
