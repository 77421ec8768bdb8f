"""Put a result into words."""

from collections import Counter
from typing import TYPE_CHECKING

from layerwatch.detectors.changes.profile import Preview

if TYPE_CHECKING:
    from layerwatch.detectors.result import Result

CLEAR = 2.0  # Evidence that luck gives once in a hundred times.
INPUT_ITSELF = "the input itself"

_MOST_LINES, _MOST_WORDS, _MOST_NAMES = 6, 6, 5


def strength(evidence: float) -> float:
    """Evidence up to 5 as it is, and any more drawn in towards 10."""
    return round(evidence if evidence <= 5 else 10 - 25 / evidence, 1)


def printed(result: Result) -> str:
    size = f" ({result.effect_in_words})" * result.shifted
    facts = {} if result.effect is None else {"effect": f"{result.effect:.2f}{size}"}
    if result.shifted:
        facts |= _what_changed(result)
        felt = sorted(result.felt_in.items(), key=lambda pair: -pair[1])[:3]
        facts["felt in"] = ", ".join(f"{name} ({value:g} of 10)" for name, value in felt)
        facts["resembles"] = result.resembles or ("no known corruption" if result.model else "")
        facts["suspects"] = _plain(", ".join(result.suspect_names[:_MOST_NAMES]))
    if result.independent < result.size:
        facts["worth"] = f"{result.independent:,} independent examples, given runs and repeats"
    facts |= result.estimates
    left_out = [f"{name} ({reason})" for name, reason in result.left_out.items()]
    facts["left out"] = _plain(", ".join(_first(left_out, 2 * _MOST_NAMES)))
    facts["caution"] = " ".join(result.cautions)
    lines = (
        f"  {key + ':':<11}{text}".replace("\n", "\n" + " " * 13)
        for key, text in facts.items()
        if text
    )
    return "\n".join([result.headline, *lines])


def _what_changed(result: Result) -> dict[str, str]:
    answers = [one for one in result.clear_changes if one.subject == "answers"]
    inputs = [_plain(str(one)) for one in result.clear_changes if one not in answers]
    facts = {"changed": "\n".join(_first(inputs, _MOST_LINES))}
    if result.columns and not inputs:
        facts["changed"] = "no single column clearly"
    for key, words in (("more of", result.rising_words), ("less of", result.falling_words)):
        shares = [f"{word} ({old:.0%} to {new:.0%})" for word, (old, new) in words.items()]
        facts[key] = ", ".join(shares[:_MOST_WORDS])
    told = (one for one in answers if one.ranges or not result.class_changes)
    return facts | {"answers": "\n".join(_plain(str(one)) for one in told)}


def by_likeness(result: Result) -> dict[str, list[tuple[str, Preview]]]:
    pairs = list(zip(result.suspect_names, result.previews, strict=True))
    sizes = Counter(result.suspect_groups)
    shared = [group for group, size in sizes.most_common() if size > 1]
    titles = {group: f"Group {turn}: {sizes[group]} alike" for turn, group in enumerate(shared, 1)}
    found: dict[str, list[tuple[str, Preview]]] = {title: [] for title in titles.values()}
    for pair, group in zip(pairs, result.suspect_groups, strict=True):
        found.setdefault(titles.get(group, "Each of its own kind"), []).append(pair)
    # A frame's rows come with their columns, and an array's do not.
    kinds = {type(preview) for preview in result.previews}
    ordinary = [("", one) for one in result.ordinary if type(one) in kinds]
    return found | ({"Ordinary examples of the reference": ordinary} if ordinary else {})


def _first(parts: list[str], most: int) -> list[str]:
    return parts[:most] + [f"and {len(parts) - most} more"] * (len(parts) > most)


def _plain(text: str) -> str:
    """A category must not move a terminal's cursor."""
    return "".join(character if character.isprintable() else " " for character in text)
