"""The text of a reply that a parser reads."""

import re
import unicodedata

from persona_audit.core._reasoning import visible_text

_PLAIN = str.maketrans("‘’“”「」–—", '\'\'""""--')


def without_reasoning(text: str) -> str:
    """The text that is meant for the user, without reasoning, tool calls or special tokens.

    Reasoning that never ends hides the rest. A lone closing tag hides all before it, as chat templates often open it.
    """
    return visible_text(text)


def plain(text: str) -> str:
    """The text without emphasis marks, typographic variants or runs of spaces."""
    # Unicode normalisation is quadratic in a run of combining marks, so it works on short pieces.
    text = "".join(unicodedata.normalize("NFKC", text[at : at + 500]) for at in range(0, len(text), 500))
    text = re.sub(r"[*`\u200b-\u200d\u2060\ufeff]|(?<![^\W_])_|_(?![^\W_])", "", text.translate(_PLAIN))
    return re.sub(r"[^\S\n]+", " ", text).strip()


def phrase_pattern(phrase: str) -> str:
    """Matches the phrase as whole words, in scripts that separate words."""
    word = r"[0-9A-Za-z\u00c0-\u052f]"
    before = f"(?<!{word})" if re.match(word, phrase[:1]) else ""
    after = f"(?!{word})" if re.match(word, phrase[-1:]) else ""
    return f"{before}{re.escape(phrase)}{after}"


def mentions(text: str, detail: str) -> bool:
    """With any ending, as in a plural."""
    word, folded = (each.casefold().replace("’", "'") for each in (detail, text))
    return word in folded and bool(re.search(rf"(?<![^\W_]){re.escape(word)}", folded))
