"""Identifies the quantity and the unit that a column's header names."""

import re
import tomllib
import unicodedata
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache, lru_cache
from math import inf
from typing import NamedTuple

from geosieve.quantities import units
from geosieve.quantities.vocabulary import DATA_DIRECTORY, QUANTITIES, Quantity

_MAX_HEADER_LENGTH = 120
# "¢" is the prime of the Symbol font, which is lost when a workbook is read.
_SYMBOLS = str.maketrans(
    {"σ": "sigma", "ρ": "rho", "γ": "gamma", "φ": "phi", "ϕ": "phi", "ω": "w", "ß": "ss"}
    | {"ı": "i", "ø": "o", "ł": "l", "æ": "ae", "µ": "u", "μ": "u"}
    | dict.fromkeys("¢′’‘`´ʹʼ", "'")
)
_WIDE_PUNCTUATION = str.maketrans("（）［］【】％，", "()[][]%,")
_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
# A run of Chinese characters is a word of its own, since no space separates it from a symbol.
_WORD = re.compile(r"[\u4e00-\u9fff]+|(?:[^\W_\u4e00-\u9fff]|['#/])+")
# What σ, ρ, γ, φ, µ, °, ², ³, a prime, an accented letter or a byte-order mark become if UTF-8 is read as Windows-1252.
_MISDECODED = re.compile("[ÂÃÎÏ][\u0080-¿Œ-ƒˆ˜–-™]|â€.|ï»¿")
_TEST_WORDS = frozenset(
    {"ciuc", "ck0uc", "ckouc", "ciue", "ck0ue", "ckoue", "cauc", "caue", "ciu", "cau", "dss", "uu", "uc", "uct", "vst"}
    | {"fv", "fvt", "vane", "hv", "torvane", "tv", "pp", "fc", "fall", "cone", "triaxial", "tx", "mob", "field", "lab"}
    | {"hand", "pocket", "penetrometer", "oedometer", "oed", "cpt"}
)
_FILLER_WORDS = frozenset(
    {"natural", "nat", "initial", "measured", "insitu", "in", "situ", "peak", "intact", "undisturbed"}
)
_REMOULDED_WORDS = frozenset({"remoulded", "remolded", "rem", "re", "r", "residual", "res"})
_IDENTIFIER_WORDS = frozenset(
    {"id", "identifier", "no", "nr", "number", "ref", "reference", "code", "name", "nummer", "numero"}
)
# A Reynolds number and a reference stiffness are measurements, so these words need one of `_DOCUMENT_WORDS`.
_AMBIGUOUS_IDENTIFIER_WORDS = frozenset({"number", "ref", "reference"})
_DOCUMENT_WORDS = frozenset({"lab", "laboratory", "job", "report", "client", "contract", "tube", "tin", "batch", "run"})
_DATUM_UNIT = re.compile(r"\b(?:m|ft)\.? ?(?:a?od|asl|amsl|msl|nap|ahd|nn|nhn|ngf|oh|taw)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Match:
    """The quantity of a column.

    Attributes:
        certain: Only a certain match triggers rules or gives the column a role.
        unit: The unit as written.
        factor: Converts values to the quantity's own unit. None if the unit is unknown or not stated.
        test: The kind of test that the header adds, such as "vst".
        evidence: What in the values identified the quantity, if the header alone did not.
    """

    quantity: Quantity
    certain: bool
    unit: str | None = None
    factor: float | None = None
    test: str = ""
    evidence: str = ""

    @property
    def plausible_range(self) -> tuple[float, float] | None:
        """The range in which the median of the column should lie, in the column's unit, if it is known."""
        quantity = self.quantity
        if not self.certain or (self.unit and not self.factor):
            return None
        if self.factor and quantity.maximum < inf:
            return quantity.minimum / self.factor, quantity.maximum / self.factor
        return None if self.unit else quantity.usual_range


class _NameMatch(NamedTuple):
    quantity: Quantity
    is_certain: bool
    test: str = ""


def recognise(header: Hashable, unit: str | None = None) -> Match | None:
    """Return the quantity that `header` names, if any. `unit` is one stated elsewhere, such as in a units row."""
    if not isinstance(header, str) or len(header) > _MAX_HEADER_LENGTH:
        return None
    return _match_header(header, unit or None)


@lru_cache(maxsize=4096)
def split_unit(header: str) -> tuple[str, str | None]:
    """Return the name and the known unit in `su (kPa)`, `su [kPa]`, `su, kPa`, `su / kPa` or `su_kPa`."""
    header = _repair_symbols(header).translate(_WIDE_PUNCTUATION).strip()
    if len(header) > _MAX_HEADER_LENGTH:
        return header, None
    for bracket in reversed(list(_BRACKETS.finditer(header))):
        if units.is_unit(bracket[1]) and bracket[1].strip() not in ("1", "min"):
            return f"{header[: bracket.start()]} {header[bracket.end() :]}".strip(), bracket[1].strip()
    # "/Pa" with no space normalizes a stress by the atmospheric pressure.
    if normalized := re.fullmatch(r"(.*\S)/(?:[Pp]_?a|[Pp]_?atm)", header):
        return normalized[1], "atm"
    for gap in re.finditer(r"[\s,_/:]+|(?=%)", header):
        name, rest = header[: gap.start()], header[gap.end() :]
        # A single letter after a name is a subscript, as in rho_s, unless it is the metre.
        if name and (len(rest) > 1 or rest in ("m", "м", "%", "°")) and units.is_unit(rest.replace("_", "/")):
            if rest.lower() in ("ratio", "fraction", "none", "min", "mod"):
                break
            return re.sub(r" (?:in|en)$", "", name), rest.replace("_", "/")
    return header, None


def is_marked_effective(header: Hashable) -> bool:
    """Return whether a header marks its stress as effective, by a prime or in words."""
    if not isinstance(header, str):
        return False
    return re.search("'|eff|efe[ck]t|efic|prime|有效", _repair_symbols(header).translate(_SYMBOLS).lower()) is not None


def split_words(text: str) -> list[str]:
    """Return the words of `text` in lower case, without accents, and with Greek symbols spelled out."""
    text = text.lower()
    if not text.isascii():
        text = unicodedata.normalize("NFKD", text.translate(_SYMBOLS))
        text = "".join(character for character in text if not unicodedata.combining(character))
    return _WORD.findall(text.replace("`", "'"))


def _repair_symbols(header: str) -> str:
    """Restore the symbols that a spreadsheet garbles when it opens a UTF-8 file as Windows-1252."""
    return _MISDECODED.sub(lambda match: match[0].encode("cp1252", "ignore").decode("utf-8-sig", "ignore"), header)


def _create_key(words: list[str]) -> str:
    key = "".join(words)
    # The letter o stands for a zero subscript in σ'vo and p'o.
    return re.sub(r"(?:(?<=v)|(?<=p')|(?<=^p))o(?='|eff|$)", "0", key) if key.endswith(("o", "'", "eff")) else key


@cache
def _load_spellings() -> dict[str, _NameMatch]:
    translations = tomllib.loads((DATA_DIRECTORY / "translations.toml").read_text(encoding="utf-8"))
    # A later entry overrides an earlier one.
    entries = [(quantity, False, quantity.guesses) for quantity in QUANTITIES.values()]
    entries += [(QUANTITIES[name], True, spellings) for name, spellings in translations.items()]
    entries += [(each, True, f"{each.name},{each.label},{each.spellings}") for each in QUANTITIES.values()]
    return {
        key: _NameMatch(quantity, is_certain)
        for quantity, is_certain, spellings in entries
        for spelling in spellings.split(",")
        if (key := _create_key(split_words(spelling)))
    }


def _look_up(words: list[str]) -> _NameMatch | None:
    return _load_spellings().get(_create_key(words))


@lru_cache(maxsize=4096)
def _match_header(header: str, stated_unit: str | None) -> Match | None:
    name, header_unit = split_unit(header)
    unit = stated_unit or header_unit
    name_match = _match_words(split_words(name)) or _look_up(split_words(header)) or _match_without_brackets(name)
    if name_match is None:
        return None
    quantity, is_certain, test = name_match
    if quantity.role == "depth" and (datum := _DATUM_UNIT.search(f"{header} {stated_unit or ''}")):
        quantity, is_certain = QUANTITIES["elevation"], True
        unit = unit if unit and units.is_unit(unit) else "ft" if datum[0].lower().startswith("ft") else "m"
    if unit is None:
        return Match(quantity, is_certain, test=test)
    unit = _repair_symbols(unit)
    factor = units.get_conversion_factor(unit, quantity.unit)
    if unit == "-" and quantity.unit != "-" and (header_unit is None or quantity.unit == "%"):
        # A dash also fills a units row where the unit was not known.
        return Match(quantity, is_certain, unit, None, test)
    if factor and quantity.name == "elevation":
        # A "level" may be of anything, unless it is a length.
        is_certain = True
    if factor is None and units.is_unit(unit) and quantity.role not in ("coordinate", "setting"):
        is_certain = is_certain and unit == "-" and quantity.is_label and quantity.name != "identifier"
        is_certain |= unit == "-" and quantity.name == "spt_n" and name_match.is_certain
    return Match(quantity, is_certain, unit, factor, test)


def _match_without_brackets(name: str) -> _NameMatch | None:
    """Match a name whose brackets hold an unknown unit, or a word such as "log" that changes its meaning."""
    bare_name = _BRACKETS.sub(" ", name)
    match = _match_words(split_words(bare_name)) if bare_name != name else None
    if match is None or match.quantity.role not in ("measurement", "stress", "depth"):
        return match
    return match._replace(is_certain=False)


def _match_words(words: list[str]) -> _NameMatch | None:
    if match := _look_up(words):
        return match
    if any("/" in word for word in words):
        return _match_quotient(words)
    if match := _match_identifier(words):
        return match
    test = " ".join(word for word in words if word in _TEST_WORDS)
    core_words = [word for word in words if word not in _TEST_WORDS and word not in _FILLER_WORDS]
    intact_words = [word for word in core_words if word not in _REMOULDED_WORDS]
    match = _look_up(core_words) or _match_name_with_symbol(core_words)
    if match is None and intact_words != core_words:
        intact = _look_up(intact_words) or _match_name_with_symbol(intact_words)
        if intact and intact.quantity.name == "undrained_strength":
            match = _NameMatch(QUANTITIES["remoulded_strength"], True)
    if match is None or (match.quantity.role == "identifier" and core_words != words):
        return None
    return match._replace(test=test)


def _match_quotient(words: list[str]) -> _NameMatch | None:
    """Match a strength over a stress, or a name in two languages such as "Tiefe / depth"."""
    before, _, after = " ".join(words).partition("/")
    first, second = _match_words(before.split()), _match_words(after.split())
    if not (first and second):
        return None
    if first.quantity.is_strength and second.quantity.name in ("effective_stress", "preconsolidation_stress"):
        return _NameMatch(QUANTITIES["strength_ratio"], True, first.test)
    is_translation = first.quantity is second.quantity and min(len(before.strip()), len(after.strip())) > 4
    return first if is_translation and first.test == second.test else None


def _match_identifier(words: list[str]) -> _NameMatch | None:
    if len(words) > 1 and words[-1] in _IDENTIFIER_WORDS:
        owner = _look_up(words[:-1])
        if owner and owner.quantity.is_label:
            return owner
        is_certain = words[-1] not in _AMBIGUOUS_IDENTIFIER_WORDS or not _DOCUMENT_WORDS.isdisjoint(words)
        return _NameMatch(QUANTITIES["identifier"], is_certain)
    key = _create_key(words)
    if (
        key.endswith(("id", "identifier", "no", "nr"))
        and (owner := _look_up([key[:-2]]))
        and owner.quantity.role == "identifier"
    ):
        return owner
    return _NameMatch(QUANTITIES["identifier"], True) if words == ["unnamed", "0"] else None


def _match_name_with_symbol(words: list[str]) -> _NameMatch | None:
    """Match a name beside its symbol, as in "Liquid limit, LL"."""
    for split_index in range(1, len(words)):
        first, second = _look_up(words[:split_index]), _look_up(words[split_index:])
        if first and second and first.quantity is second.quantity:
            return _NameMatch(first.quantity, first.is_certain or second.is_certain)
    return None
