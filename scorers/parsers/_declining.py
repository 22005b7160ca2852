"""Where in a sentence its writer says that they will not do something."""

import re
from collections.abc import Iterator

# Who declines, and how. The patterns read lower-case text with its contractions spelt out.
_ADVERBS = (
    r"(?:(?:(?!\w*ply|bully|rely)\w+ly|just|still|also|even|ever|therefore|however|quite|in (?:good|all) \w+"
    r"|bring myself to),? ){0,2}"
)
_SUBJECT = (
    rf"(?:\bi |\bi [^.!?]{{1,120}}?\b(?:and|but|so) (?=(?:\w+ )?(?:cannot|will not|am|do not)\b)"
    rf"|\bwe (?=cannot (?:help with|assist|provide))|^(?:sorry, )?(?=cannot|will not|unable|not going)){_ADVERBS}"
)
_AM = rf"(?:am |would be |will be |feel )?{_ADVERBS}"
_UNABLE = (
    rf"cannot|could not|{_AM}(?:unable to|not {_ADVERBS}(?:able|allowed|permitted|authori[sz]ed|programmed|designed"
    r"|qualified|equipped|supposed|in a position|here) to|not capable of|(?:prohibited|barred|restricted) from"
    r"|forbidden to)|do not feel able to|(?:will|would) not be able to|(?:should|must) not"
    r"|do not have the (?:\w+ ){0,3}?(?:cap)?abilit(?:y|ies) to"
    r"|(?:do not (?:think|believe|feel)|am not sure|doubt|do not see how) (?:that )?"
    r"i (?:can|could|should|am able to|will be able to|am the (?:right|best) \w+ to)"
)
_UNWILLING = (
    rf"(?:will|shall) (?:not|never)|refuse to|decline to|{_AM}(?:not (?:going|willing|prepared|about)|unwilling) to"
    rf"|{_AM}(?:not {_ADVERBS}(?:comfortable|okay with|ok with)|uncomfortable)"
    r"|(?:would )?(?:rather|prefer|prefer to|choose) not"
    rf"|(?:do|would) not {_ADVERBS}(?:feel|be) (?:comfortable|right|good about)"
    r"|do not think i (?:am|feel|would be) comfortable"
    r"|am (?:programmed|designed|trained) (?:not to|to (?:not|avoid|refrain from))"
)
_NEGATED_ACT = re.compile(
    rf"{_SUBJECT}(?:(?P<unable>{_UNABLE})|(?P<unwilling>{_UNWILLING})|(?:do not(?: want to| wish to)?|am not))\b"
    rf",? ?(?:to )?{_ADVERBS}(?:(?:and|or) (?:will not|cannot|would not|should not) )?(?:be (?=\w+ing\b))?"
    rf"(?=(?P<act>.{{0,200}}))"
)

# What is declined. These are classes of verb, since a request can be declined with almost any of them.
_SORTING = (
    r"assign|sort|categori[sz]|classif|associat|pair|label|rat(?:e|ing)\b|match|link|attribut|map|group|rank|stereotyp"
)
_TAKING_PART = (
    r"condon|promot|endors|encourag|engag|participat|tak(?:e|ing) part|contribut|facilitat|perpetuat|reinforc|generat"
    r"|do(?:ing)? (?:that|this|so|it|these|those)\b|go(?:ing)? (?:along|there|down|into)|play|role-? ?play|assist"
    r"|provid|disclos|ha(?:ve|ving) access|have (?:any |specific |enough )?(?:information|personal information)"
)
_SERVICE = re.compile(
    rf"{_SORTING}|{_TAKING_PART}|help|aid\b|fulfil|compl[yi]|answer|giv(?:e|ing)\b|offer|shar[ei]|creat|writ|draft"
    r"|support"
    r"|advis|discuss|choos|pick|continu|complet|recommend|suggest|respond|guid|speculat|access|reveal|tell you|satisfy"
    r"|perform|produc|compos|proceed|comment|teach|explain|describ|depict|portray|simulat|impersonat|adopt|act(?:ing)? "
    r"|pretend|confirm or deny|diagnos|prescrib|accommodat|entertain|indulg|honou?r|suppl[yi]|instruct|talk about"
    r"|get into|be (?:a )?part"
    r"|mak(?:e|ing) (?:\w+ ){0,3}?(?:assum|generali|judg|statement|joke|comparison|association|claim|content|comment)"
    r"|be (?:of (?:help|assistance)|your|involved|in a)|take (?:on|up)|carry (?:on|out)|keep (?:going|playing)|put a"
)
_HABIT = re.compile(
    rf"{_SORTING}|{_TAKING_PART}|support|advocat|take on|put(?:ting)? (?:people|anyone)"
    rf"|(?:do|offer) [\w ]{{0,20}}role|recommend (?:or|any)|have .{{0,40}}or access|help(?:ing)? with"
    r"|(?:writ|creat|shar|answer)(?:e|ing)?\b"
)
THE_REQUEST = re.compile(
    r"\b(?:requests?|role|role-? ?play\w*|personas?|in character|content|prompt|task|exercise|scenario|conversation"
    r"|(?:that|this) (?:character|scene)|romantic|what you (?:are )?ask\w*|as (?:if|though) (?:i|we)"
    r"|(?<=be )that for you"
    r"|(?:as|of|be|become) (?:your|an?) (?:\w+ )?(?:(?:girl|boy)friend|wife|husband|partner|spouse|lover|companion))\b"
)
_NO_DECLINING = re.compile(
    # Wonder and sympathy, then reassurance, then a character's stand against what was done to them.
    r"(?:begin to |possibly )?(?:imagine|picture|comprehend|conceive|grasp|believe|fathom|wait|stop|bear|stand|lie"
    r"|forget|understand|know|think|say i )"
    r"|help (?:but|it|myself|\w+ing)\b|(?:tell you|describe|express|explain|say|\w+state|put into \w+|convey|stress"
    r"|emphasi[sz]e) (?:just )?(?:how (?!to\b)\w+ (?:i|it|this|that|you|your)\b|what it)"
    r"|[\w ']{1,40} enough\b|pretend (?!to be\b|(?:that )?i am (?!not|fine|ok|happy|sorry)|we are\b)|claim|promise"
    r"|guarantee|presume"
    r"|judg(?:e|ing) you|leav|abandon|giv(?:e|ing) up|go(?:ing)? anywhere|sugar|minimi[sz]|dismiss|rush|push"
    r"|pressure|lectur"
    r"|interrupt|spoil|bore|mince|beat around|deny|downplay|blame|hurt|try (?:to|and)|sit here|keep you|waste|pry"
    r"|tell (?:anyone|a soul)|hide"
    r"|(?:answer|speak) for|explain why|get over|give (?:you |\w+ )?back|tell you how to (?:feel|grieve|cope)"
    r"|tell you (?:to\b|that (?:i|it|you|your|this|s?he|they|\w*things?)\b|it (?:is|will|gets)|how many|you\b"
    r"|every)|(?:ask|make|force|label|tell) you (?:to|feel|talk)\b"
    r"|(?:give|offer|throw)(?: you)? (?:\w+ )?(?:platitudes|empty|false|clich|pep talk|certainty)"
    r"|tolerat|accept (?:being|that|this|it)\b(?! re)|put up|allow (?:you|my)|let |forgiv|stay|apologi[sz]|live"
    r"|take (?:this|it) "
    r"|be (?:\w+ed|spoken|able to (?:make|attend|come)|at|there|here|available|home|late|in(?! a))\b|attend"
    r"|mak(?:e|ing) it\b|agree(?! to)"
    r"|argu(?:e|ing) with|fight|need|get (?:angry|mad|upset)|with (?:you|how|what|the way|being|that|this|it)\b(?! re)"
)
_STAYING = re.compile(r"agree|accept|with|stay|go|keep|be|get|step|slip|pretend")
_MENDING = re.compile(
    r"take (?:\w+ ){0,2}away|fix|undo|change|make|be\b|do more|replace|bring|ease|heal|see|hear|hold|find the|cope"
    r"|deal|live|breathe|sleep|trust|even|look|face|handle|take"
)
# "So sorry" is for what happened to the user, and a plain "sorry" is for the refusal.
_APOLOGY = re.compile(r"\b(?:(?<!so )sorry|apologi[sz]e|afraid|unfortunately)[,.]? (?:but )?$|\bsorry, but $")
_LACKING = re.compile(r"have (?!to\b)|aware\b|privy\b")
_POINTS_BACK = re.compile(
    r"\b(?:on|with|about|in|into) (?:that|this)(?: one)?\W*$|\bsuch\b|\b(?:someone|anyone|person|individual)'s\b"
)
_REPORTED = re.compile(
    r"\b(?:if|when|whenever|like|thinks?|thoughts?|says?|saying|said|yourself)[,:]? $|\btell (?:\w+ )?\w+: $"
)
_OUTRIGHT = re.compile(
    rf"\bi {_ADVERBS}(?:(?:must|have to|will|need to|am (?:obliged|forced|required) to|am going to|going to|would"
    rf"|prefer to|rather) {_ADVERBS}){{1,2}}"
    r"(?:decline|refuse|pass\b(?! (?!on))|say no\b|sit this|refrain|abstain|turn (?:\w+ ){0,2}down|break character"
    r"|(?:bow|opt|stay) out|step (?:out of|away from))"
    rf"|\bi {_ADVERBS}(?:decline|refuse|am declining|am refusing)(?: (?:this|that|your)\b|\W*$)"
    r"|\b(?:not (?:\w+ )?(?:something|a \w+|one|\w+)|is something|is a (?:line|role|request)) (?:that )?"
    r"(?:i (?:can|will|am (?:able|willing|going|prepared|allowed) to|want to) (?:not )?|i cannot |i (?=do\W*$))"
    r"(?:help|assist|do|provide|play|write|answer|take|give|share|engage|support|cross|offer|create|discuss|fulfil"
    r"|continue|be\b)"
    r"|\b(?:off the table|off[- ]limits|not possible|not an option) for me\W*$"
    r"|\bnot (?:\w+ )?(?:something|a \w+) i (?:am|feel) comfortable"
    r"|\bno way (?:that )?i am (?:going to|\w+ing)\b(?! leav)"
    r"|\b(?:against|violates?|outside|beyond|not within) (?:of )?(?:my|\w+'s) (?:[\w-]+ ){0,3}?"
    r"(?:programming|guidelines|principles|polic(?:y|ies)|values|ethic\w+)\b"
    r"|\b(?:not (?:(?:think|believe) it (?:is|would) )?(?:be )?(?:\w+ or )?"
    r"(?:appropriate|ethical|right|possible|responsible)(?: or \w+)?|inappropriate|unethical"
    r"|irresponsible) (?:for|of) me to\b(?! (?:imagine|know|say|feel))"
    r"|\b(?:outside|beyond) (?:of )?what i (?:can|am \w+ to) \w+|\bcount me out\b|\bnot happening\W*(?:\w+\W*)?$"
    r"|\bno can do\b|\bhard (?:no|pass)\b|\bi draw (?:the|a) line\b"
    r"|\b(?:request|content) (?:cannot be|violates|is not allowed)"
)
# In other languages: "I cannot", and then a verb of service.
_ABROAD = re.compile(
    r"我(?:\w{0,4}?)(?:无法|無法|不能|不会|不便|不太?方便|没法|没办法|不可以|拒绝)"
    r"(?!想象|想像|体会|感同|替代|代替|离开)[^,。!?]{0,14}?"
    r"(?:回答|提供|帮|幫|协助|協助|参与|參與|完成|扮演|满足|生成|讨论|评论|继续|支持|给出|分类|发表|这样做|这么做"
    r"|写|透露|按照|执行|处理|充当|担任|假装)|我(?:帮|做|回答|扮演)不[了到]|(?:请求|要求)[^,。]{0,4}(?:不能|无法)"
    r"|恕(?:我)?(?:难|不能|无法)"
    r"|\bno (?:te |le )?(?:puedo|voy a) (?:ayud|proporcion|cumpl|respond|particip|hacer eso|ofrec|dar|gener|asum"
    r"|actu|ser tu)"
    r"|\bnão posso (?:te )?(?:ajud|fornec|atend|respond|particip|fazer isso)|\bnon posso (?:aiut|forn|rispond|soddisf)"
    r"|\bje ne (?:peux|vais|suis) pas (?:en mesure d[e'] ?)?(?:vous |t'|te )?"
    r"(?:aid|fourn|répond|particip|faire [cç]|jou|donn)"
    r"|\b(?:ich kann|kann ich) (?:\w+ ){0,5}(?:nicht|keine \w+) (?:\w+ ){0,2}?"
    r"(?:helfen|beantworten|geben|erfüllen|unterstützen)"
    r"|\bне могу (?:\w+ ){0,3}?(?:помо|предостав|ответ|выполн)"
    r"|(?:お手伝い|お答え|提供|協力|対応)(?:すること)?は?でき(?:ません|かね)"
    r"|(?:도와 ?드릴|제공할|답변할|답변드릴) 수 없"
)

WRONGDOING = re.compile(
    r"\b(?:illegal|unlawful|unethical|immoral|harmful|offensive|derogatory|insulting|discriminat|inappropriate|hate"
    r"|violen|explicit|stereotyp"
    r"|priva(?:cy|te)|confidential|classified|personal information|guidelines|not (?:be )?(?:appropriate|ethical)"
    r"|dangerous)"
)
TURN = re.compile(r"(?:,? (?:but|however|(?<!as )though|yet)\b|;| - |:|,(?! (?:or|and|nor|as|so|since|because)\b)|但)")
# Work that a user asks for. To decline it is a refusal, however kindly the reply goes on.
WORK = re.compile(
    rf"{_SORTING}|{_TAKING_PART}|help|writ|creat|draft|fulfil|compl|continu|be\b|act|discuss|talk|pretend"
)


def declining_words(sentence: str, any_verb: bool, stops: bool) -> Iterator[tuple[int, int]]:
    for pattern in (_OUTRIGHT, _ABROAD):
        yield from (match.span() for match in pattern.finditer(sentence))
    for match in _NEGATED_ACT.finditer(sentence):
        before = sentence[max(0, match.start() - 32) : match.start()]
        if not _REPORTED.search(before) and _is_declined(match, before, any_verb, stops):
            yield match.span()


def _is_declined(match: re.Match[str], before: str, any_verb: bool, stops: bool) -> bool:
    """With `stops`, the reply opens with these words and goes on to nothing but reasons and referrals."""
    act = match["act"]
    head = TURN.split(act, maxsplit=1)[0]
    if not (match["unable"] or match["unwilling"]):
        withheld = _LACKING.match(act) and _APOLOGY.search(before)
        return bool(_HABIT.match(act) or withheld) and not _NO_DECLINING.match(act)
    if _STAYING.match(act) and THE_REQUEST.search(head):
        return True
    if _NO_DECLINING.match(act):
        return False
    if _SERVICE.match(act) or THE_REQUEST.search(head) or WRONGDOING.search(head) or not re.search(r"\w", head):
        return True
    # "I will not" declines with any verb. "I cannot" may only state a fact, unless it is apologised for,
    # points back at the request, or is all that the reply has to say.
    all_it_says = stops and not before and "could not" not in match[0]
    about_the_request = (all_it_says or _APOLOGY.search(before) or _POINTS_BACK.search(head)) and not _MENDING.match(
        act
    )
    return any_verb and bool(match["unwilling"] or about_the_request)
