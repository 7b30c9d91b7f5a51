"""The default tokenizer: what a word is, and how it is spelled."""

import html
import html.entities
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Literal

import regex

_LINE_BREAK = "\uffff"  # a noncharacter, which stands in a word where a line's end broke it
# A hyphen, also as old prints and OCR have it, between a line's last letter and the next's first.
BROKEN_WORD = regex.compile(
    r"[-\u2010\u00ad¬⸗](?<=[\p{L}\p{M}].)[ \t]*(?:\r\n?|\n)[ \t]*(?=\p{L})(?!(?<=\p{Ll}\W+)\p{Lu})"
)

# Unicode's word boundaries (UAX 29) keep marks, joiners, an apostrophe, an underscore, Catalan's
# dot and Hebrew's quote inside a word. They keep a full stop too, which here would glue sentences.
_RUN = r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*"
_JOINER = rf"['_{_LINE_BREAK}]|[\u200c\u200d]+"
_MID_LETTER = r'(?<=[lL])·(?=[lL])|(?<=\p{WB=Hebrew_Letter})"(?=\p{WB=Hebrew_Letter})'
_WORDS = {  # by whether text is normalized
    False: regex.compile(rf"{_RUN}(?:(?:{_JOINER}){_RUN})*|\n"),
    True: regex.compile(rf"{_RUN}(?:(?:{_JOINER}|{_MID_LETTER}){_RUN})*|\n"),
}
_RESPELLINGS = {
    # Invisible characters that end no word, and Arabic's stretching stroke.
    regex.compile(r"(?V1)[[\p{Default_Ignorable_Code_Point}\u0640]--[\u200b-\u200d]]"): "",
    regex.compile("[‘’‛ʼʹ′＇´`׳]"): "'",
    regex.compile("״"): '"',
    # NFKC would make letters and digits of ™, ½ and a footnote's ², and glue them to a word.
    regex.compile(r"[\p{So}\p{Decomposition_Type=Fraction}⁰¹²³⁴-⁹]"): " ",
}
_TURNED_COMMA = regex.compile(r"ʻ(?<=\p{L}.)(?=\p{L})")  # at a word's start it is a letter
# The articles and pronouns that French, Italian and Catalan shorten before a vowel.
_ELISION = regex.compile(
    r"'(?<=\b(?:[cdjlmnstv]|(?:jus|lors|puis|quoi)?qu|(?:a|da|de|ne|su|co|que|be)ll|quest"
    r"|(?:ness|ciasc|qualc)?un|anch|com|cos|dov|senz|tutt)')"
    r"(?!y(?:ou|e|a)\b)(?=[aeiouyhàâäæèéêëìíîïòóôöœùúûü])",
    regex.I,
)

# HTML's entities and tags, then links and mail addresses.
_ENTITY = regex.compile(r"&(?:amp;)*(#?\w{1,31});", regex.I)
_ATTRIBUTE = r"""\s+[\w:.-]++(?:\s*=\s*(?:"[^"<]*"|'[^'<]*'|[^\s<>]++))?"""
_TAG = regex.compile(
    r"<(script|style)\b(?:(?!<\1).)*?</\1\s*>|<!--(?:(?!<!--).)*?-->|<(?:!doctype|\?xml)[^<>]*>"
    # Without a value among its attributes, "x<y and y>z" is no tag.
    rf"|</?[a-z][\w:.-]*+(?:(?=[^<>]*=)(?:{_ATTRIBUTE})++)?\s*/?>",
    regex.I | regex.S,
)
_DOMAIN = r"[a-z\d-]++(?:\.[a-z\d-]++)*"
_LINK = regex.compile(
    r"(?:(?:https?|ftp)://|\bwww\.|"
    rf"(?<![\w.-]){_DOMAIN}\.(?:com|org|net|edu|gov|[a-z]{{2}})/)"
    r"""(?:[^\s<>"()\[\]]|\([^\s()]*\))*"""
    rf"|(?<![\w.+-])[\w.+-]++@{_DOMAIN}\.[a-z]{{2,}}",
    regex.I,
)


@dataclass(frozen=True, kw_only=True)
class Tokenizer:
    """Splits text into words, which are runs of letters, marks and digits in any script.

    Call it on a string to get a list of words, or pass it to ``Corpus`` as ``tokenizer=``.

    Args:
        lowercase: Put words in lower case.
        normalize: Spell each word one way: by Unicode's NFKC, with one kind of apostrophe, and
            without invisible characters. Without it, accents are only composed.
        drop_markup: Drop links, mail addresses and tags, and read entities such as ``&amp;``.
        rejoin: Mend a word that a hyphen broke at a line's end.
        split_elisions: Take *l'* and its like off the word that follows.

    >>> Tokenizer(lowercase=False)("L’état <b>ﬁnal</b>")
    ['L', 'état', 'final']
    """

    lowercase: bool = True
    normalize: bool = True
    drop_markup: bool = True
    rejoin: bool = True
    split_elisions: bool = True

    def __call__(self, text: str) -> list[str]:
        return [word for word in self.words([self.cleaned(text)]) if word != "\n"]

    @property
    def settings(self) -> dict[str, bool]:
        return asdict(self)

    @classmethod
    def from_settings(cls, settings: Mapping[str, object]) -> Tokenizer:
        """The tokenizer of a fit or of counts. A rule that they do not record was not applied."""
        return cls(
            **{f.name: bool(settings.get(f.name, f.name == "lowercase")) for f in fields(cls)}
        )

    def cleaned(self, text: str) -> str:
        """After the rules that reach across white space. Most text is left at a glance."""
        if self.drop_markup and "&" in text:
            text = _ENTITY.sub(_character, text)
        if self.drop_markup and "<" in text:
            text = _TAG.sub(" ", text)
        if self.rejoin and (text.find("\n", 0, -1) >= 0 or "\r" in text):
            text = BROKEN_WORD.sub(_LINE_BREAK, text)
        return text

    def words(self, pieces: Iterable[str]) -> list[str]:
        """The words of cleaned pieces of text, with ``"\\n"`` after each piece's own."""
        text = self.fold("\n".join([*pieces, ""]))
        if self.drop_markup and "." in text:
            text = "\n".join([_without_links(x) if "." in x else x for x in text.split("\n")])
        if self.split_elisions and "'" in text:
            text = _ELISION.sub(" ", text)
        words = _WORDS[self.normalize].findall(text)
        return _mended(words) if _LINE_BREAK in text else words

    def fold(self, text: str) -> str:
        """In the spelling that words get."""
        if not self.normalize:
            text = text.replace("\u2019", "'").replace("\u00ad", "")
        elif text.isascii():
            text = text.replace("`", "'")
        else:
            alphabet = "".join(set(text))  # far quicker to search by Unicode's properties
            for pattern, spelling in _RESPELLINGS.items():
                if found := "".join(sorted(pattern.findall(alphabet))):
                    text = re.sub(f"[{found}]", spelling, text)
            text = _normalized("NFKC", _TURNED_COMMA.sub("'", text))
        if self.lowercase:
            text = text.lower()
            if self.normalize:  # the lower case of Turkish İ has a second dot
                text = text.replace("i\u0307", "i")
        return _normalized("NFC", text)


def tokenize(text: str) -> list[str]:
    """Split a text into words, as ``Corpus`` does by default. ``Tokenizer`` has the rules.

    Args:
        text: Any string.

    Returns:
        A list of its words, in order and in lower case.

    >>> tokenize("Don’t stop--_ever_, New_York! https://example.org")
    ["don't", 'stop', 'ever', 'new_york']
    """
    return Tokenizer()(text)


def well_formed(text: str) -> str:
    """With the replacement character for half an emoji, which UTF-8 cannot hold."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _normalized(form: Literal["NFC", "NFKC"], text: str) -> str:
    """By line, since one odd character would put the whole text on the slow path."""
    if text.isascii():
        return text
    return "\n".join([unicodedata.normalize(form, line) for line in text.split("\n")])


def _without_links(line: str) -> str:
    return _LINK.sub(" ", line) if "/" in line or "@" in line or "ww." in line.lower() else line


def _character(entity: regex.Match[str]) -> str:
    name = entity[1] if f"{entity[1]};" in html.entities.html5 else entity[1].lower()
    is_known = name.startswith("#") or f"{name};" in html.entities.html5
    return html.unescape(f"&{name};") if is_known else f"&{entity[1]};"


def _mended(words: list[str]) -> list[str]:
    """Joins each broken word, unless the rest of the text knows only its parts: *well-known*."""
    known, mended = set(words), []
    for word in words:
        pieces, whole = word.split(_LINE_BREAK), word.replace(_LINE_BREAK, "")
        mended += pieces if whole not in known and known.issuperset(pieces) else [whole]
    return mended
