"""Counting tokens without a tokenizer, which would be slow, online, and right for one model."""


def count_tokens(text: str) -> int:
    """Estimate a text's tokens: 3.75 characters each in English, and one each in Chinese."""
    # The more bytes a script takes in UTF-8, the finer tokenizers cut it.
    wide = 0 if text.isascii() else len(text.encode(errors="surrogatepass")) - len(text)
    return (8 * len(text) + 11 * wide + 29) // 30
