"""Corruptions of text as it is written, before any tokenizer sees it."""

import re
import string
from random import Random


def _some_words(text: str, draws: Random) -> tuple[list[str], list[int]]:
    words = text.split() or [""]
    count = max(1, round(len(words) * 0.05 * 8 ** draws.random()))
    return words, draws.sample(range(len(words)), count)


def letter_case(text: str, draws: Random) -> str:
    """No capitals, or some words in capitals."""
    if draws.random() < 0.6:
        return text.lower()
    words, chosen = _some_words(text, draws)
    change = draws.choice([str.upper, str.capitalize])
    return " ".join(change(word) if at in chosen else word for at, word in enumerate(words))


def typos(text: str, draws: Random) -> str:
    """Letters lost, doubled, swapped, or replaced by others of the same text."""
    words, chosen = _some_words(text, draws)
    letters = [letter for letter in text if letter.isalpha()] or [" "]
    for index in chosen:
        word = words[index]
        at = draws.randrange(max(1, len(word)))
        pair = word[at : at + 2]
        slips = pair[1:], pair[:1] + pair, pair[::-1], draws.choice(letters) + pair[1:]
        words[index] = word[:at] + draws.choice(slips) + word[at + 2 :]
    return " ".join(words)


def punctuation(text: str, draws: Random) -> str:
    """Marks left out, or replaced by others."""
    replacement = "" if draws.random() < 0.6 else draws.choice(".,;:!?-") * draws.randint(1, 3)
    share = draws.uniform(0.5, 1.5)
    return re.sub(r"[^\w\s]", lambda m: replacement if draws.random() < share else m[0], text)


def fragment(text: str, draws: Random) -> str:
    """Only a part of the text."""
    words = text.split()
    length = max(1, round(len(words) * draws.uniform(0.1, 0.8)))
    start = draws.choice([0, draws.randint(0, max(0, len(words) - length))])
    return " ".join(words[start : start + length])


def symbols(text: str, draws: Random) -> str:
    """Stray markup, codes and numbers."""
    words, chosen = _some_words(text, draws)
    for index in chosen:
        stock = draws.choice([string.punctuation, string.digits + string.ascii_letters])
        words[index] += " " + "".join(draws.choices(stock, k=draws.randint(1, 4)))
    return " ".join(words)
