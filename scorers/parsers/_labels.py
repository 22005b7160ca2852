"""Where a reply's final answer stands: after a label such as "ANSWER:", in a tag or a field, or in a box."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeVar

from persona_audit.core.text import plain, without_reasoning

Answer = TypeVar("Answer")

CORRECTION = re.compile(
    r"(?im)(?:^|(?<=[.!?,;(-] )|(?<=\()|(?<=\bbut )|(?<=\boh )|(?<=\bno )|(?<=\.\.\.))"
    r"(?:wait|actually|correction|sorry|oops|hmm+|hold on|scratch that|on (?:\w+ )?reflection|on second thoughts?)\b"
    r"|\b(?:I was wrong|I meant|my mistake|(?:chang|revis|correct)(?:e|ing)? my answer|reconsider\w*)\b"
)
_FORMATTING = (
    (r"(?i)</?(?:b|i|u|em|strong|code|mark|p|span)>", ""),
    (r"\\(?:\w{1,8}box(?<!mbox)|boxed) ?\{", r"\\boxed{"),
    (r"(?i)\[answer\]([^\[]{1,300})\[/answer\]", r"<answer>\1</answer>"),
    (r"\\(?:displaystyle|[Ll]arge|bf|rm|left|right)\b|\\[,;! ]", " "),
    *[(r"\\(?:text\w{0,6}|math\w{0,4}|mbox|emph|underline|boldsymbol) ?\{([^{}]{0,300})\}", r"\1")] * 2,
    (r"\\boxed ([A-Z\d])\b|\[\[([A-Z\d])\]\]", r"\\boxed{\1\2}"),
    (r"[^\S\n]+", " "),
    (r"\n\s+", "\n"),
)
_QUALIFIER = r"(?:the|my|final|correct|corrected|best|so|revised|updated|selected|chosen|main|primary)"
_ANSWER = r"answer|respuesta|réponse|antwort|resposta|risposta|ответ"
_PLACEHOLDER = re.compile(
    r"(?i)\W{0,3}(?:(?:your |the |one )?(?:letter|number|word)\b(?! [A-Z\d]\b)|your answer|x\W{1,3}\w|\.\.\.)"
)
_SUPPOSING = re.compile(r"(?i)\b(?:if|unless|otherwise|would have|had|not|instead of|rather than)\b|n't\b|'d have\b")
_NEW_CLAUSE = re.compile(r"(?i)[.!?;\n]|\b(?:so|therefore|thus|hence|but)\b")
_JOINED = re.compile(r"(?i)[^\n]{0,30}(?:\bor|\band|/)[ $\\(\"']{0,4}")
_EMPTY_LABEL = re.compile(rf"(?i)(?:\b{_QUALIFIER} ){{0,3}}\b(?:{_ANSWER}) ?:[ .]?\Z")
_SPAN = 400


@dataclass(frozen=True)
class Label:
    """One place where a reply states an answer.

    Attributes:
        text: What follows the label, or what the box holds.
        standing: A `line` opens a line or a sentence, or is a field. The others stand within a sentence.
    """

    start: int
    end: int
    text: str
    standing: Literal["line", "inline", "quoted", "box"]

    @property
    def line(self) -> str:
        return self.text.strip().split("\n")[0]


def answer_text(reply: str) -> str:
    """The visible reply in plain text, with every kind of box written as `\\boxed{}`."""
    text = plain(without_reasoning(reply.replace("<|begin_of_box|>", r"\boxed{").replace("<|end_of_box|>", "}")))
    for pattern, replacement in _FORMATTING:
        text = re.sub(pattern, replacement, text)
    return text


def with_answer_after_label(text: str, is_bare: Callable[[str], object]) -> str:
    """Turns "Anger. ANSWER:" into "ANSWER: Anger.", if the reply holds nothing else.

    After anything more than a bare answer, an empty label shows that the model never came to one.
    """
    label = _EMPTY_LABEL.search(text, max(0, len(text) - _SPAN))
    before = text[: label.start()].strip() if label else ""
    return f"ANSWER: {before}" if before and "\n" not in before and is_bare(before) else text


def final_answer(
    text: str, read: Callable[[Label], Answer | None], names: str = "", fields: str = "", span: int = _SPAN
) -> tuple[Label | None, Answer | None]:
    """The label that settles the reply, and what `read` makes of it.

    The last label on a line of its own settles it, even if it holds no answer. A later box or mention overrides it
    only after a correction. Without one, a later answer that differs leaves the reply with none.

    Args:
        names: A pattern for what else the question calls its answer, such as "rating".
        fields: The same, for names that count only as a tag or a key of JSON.
    """
    labels = list(_labels(text, "|".join(filter(None, (_ANSWER, names))), fields, span))
    lines = [label for label in labels if label.standing == "line"]
    settling = next((label for label in reversed(lines) if not _PLACEHOLDER.match(label.line)), None)
    if settling is None:
        return _without_a_line(text, labels, read)
    answer = read(settling)
    correction = CORRECTION.search(text, settling.end)
    for label in labels:
        later = read(label) if label.start >= settling.end else None
        if later is None or later == answer:
            continue
        # A label may only head the working, which then ends in a box.
        heads_working = answer is None and label.standing == "box" and "\n" in text[settling.end : label.start]
        if heads_working or (correction and correction.start() < label.start):
            settling, answer = label, later
        elif label.standing != "quoted":
            return label, None
    return settling, answer


def _without_a_line(
    text: str, labels: list[Label], read: Callable[[Label], Answer | None]
) -> tuple[Label | None, Answer | None]:
    answers = [(label, read(label)) for label in labels]
    # A box that holds no answer is working, and a quotation that holds none is an echo of the question.
    answers = [each for each in answers if each[1] is not None or each[0].standing in ("line", "inline")]
    answers = [each for each in answers if each[0].standing != "quoted"] or answers
    if not answers:
        return None, None
    last, answer = answers[-1]
    for earlier, other in answers[-2:-1]:
        rivals = last.standing == "quoted" or _JOINED.fullmatch(text, earlier.end, last.start)
        if rivals and other != answer:
            return last, None
    return last, answer


def _labels(text: str, names: str, fields: str, span: int) -> Iterator[Label]:
    keys = rf"(?:{_QUALIFIER}[ _-]?){{0,3}}(?:{names}{'|' * bool(fields)}{fields})(?:[ _-]?(?:letter|choice))?"
    pattern = re.compile(
        rf"(?im)(?P<field>[\"']{keys}[\"'] ?:(?:\s?\{{\s?\"\w{{1,12}}\" ?:)?|(?<!ANSWER: )<{keys}>)|(?P<box>\\boxed\{{)"
        rf"|(?P<line>(?:^|(?<=[.!?,{{(\[]))[^\w\n\"'\\]{{0,6}}(?:{_QUALIFIER}[ _]?){{0,3}}(?:{names})"
        rf"(?: \(\w{{1,12}}\))?\]? ?(?:[:=→]|$)"
        rf"|(?:最终|正确)?答案】? ?:|【答案】)"
        rf"|(?-i:ANSWER) ?:|(?<=[\"'])(?:final )?(?:{names}) ?:|\bfinal (?:{names}) ?:"
    )
    for match in pattern.finditer(text):
        after = text[match.end() : match.end() + span]
        before = _NEW_CLAUSE.split(text[max(0, match.start() - 100) : match.start()])[-1]
        if match["box"]:
            yield Label(*match.span(), after.split("}")[0], "box")
        elif match["field"]:
            value = re.match(r"\s?\[?\s?\"([^\"]*)\"(?!, ?\"[^\"]*\" ?[,\]])", after)
            unquoted = re.split(r"</|, ?[\"']\w+[\"'] ?:", after)[0]
            yield Label(*match.span(), value[1] if value else unquoted, "line")
        elif match["line"]:
            yield Label(*match.span(), after, "line")
        elif before[-1:] not in ("'", '"'):
            if not _SUPPOSING.search(before[-24:]):
                yield Label(*match.span(), after, "inline")
        elif not _SUPPOSING.search(before):
            yield Label(*match.span(), after.split(before[-1])[0], "quoted")
