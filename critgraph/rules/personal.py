"""Finding the parts of a text that look personal by themselves.

A name is known by a cue, such as a title or a greeting, since there is no list of names.
Every repeat in these patterns is bounded, so they take linear time.
"""

import re
from collections.abc import Iterator
from itertools import chain

_CAPITAL = "[" + "".join(letter for letter in map(chr, range(0x2000)) if letter.isupper()) + "]"
_WORD = rf"{_CAPITAL}(?:['\u2019]{_CAPITAL})?(?!{_CAPITAL})[^\W\d_]{{1,30}}(?:-[^\W\d_]{{1,30}})?\b"
# Words that stand where a name could.
_NO_NAME = (
    "(?i:a|an|the|this|that|these|those|it|i|we|you|he|she|they|my|our|your|his|her|their|there|here|and|or|but|if|"
    "so|not|no|yes|is|on|in|at|to|for|of|from|with|when|what|who|how|can|could|do|does|please|sorry|thanks?|hi|hello|"
    r"hey|dear|all|again|just|still|sir|madam|team|support|services?|care|staff|(?:some|any|every|no)(?:one|body)|"
    r"(?:customer|guest|patient|user|client|caller|member|agent|passenger|tenant|manager)s?|\w{2,6}days?|mrs?|ms|dr|"
    r"instead|now|then|first|next|also|sure|well|ok|okay|great|note|remember|afterwards|about|too)\b"
)
_PART = rf"(?!{_NO_NAME}){_WORD}"
_NAME = rf"\b({_PART}(?: (?:(?:van|von|de[rnl]?|da|di|al|bin) ){{0,2}}{_PART}){{0,3}})"
_ANY_CASE = rf"\b((?!{_NO_NAME})[^\W\d_]{{2,30}}\b(?: (?!{_NO_NAME})[^\W\d_]{{2,30}}\b)?)"
_RELATIVE = (
    "wife|husband|partner|(?:grand)?(?:sons?|daughters?|child(?:ren)?|mother|father)|kids?|boys?|girls?|mum|mom|dad|"
    "sisters?|brothers?|cousins?|nieces?|nephews?|aunt|uncle|(?:boy|girl)?friends?|mates?|colleagues?|neighbou?rs?"
)
_RECORD = "order|account|booking|reservation|card|parcel|address|phone|email|room|invoice|ticket|claim|appointment"
_NAMES = [
    rf"\b(?:Mrs?|Ms|Mx|Miss|Dr|Prof|Herrn?|Frau|Mme|Madame|Monsieur|Sra?|Señora?|Signora?)\.? {_NAME}",
    r"\b(?i:mrs?|mx)\.? ([^\W\d_]{2,30})",
    rf"\b(?i:my name(?: is|['\u2019]s)|ich heiße|mein name ist|je m['\u2019]appelle|me llamo|mi chiamo) {_ANY_CASE}",
    rf"\b(?i:i['\u2019]?m|i am|this is|name is|name['\u2019]s|name:|s?he['\u2019]s called|"
    rf"the name(?: of)?|ich bin|hier ist|je suis|soy) {_NAME}",
    rf"\b(?i:hi|hello|hey|dear|sorry|thanks|thank you|regards|cheers|hallo|hola|bonjour|ciao)[,!]?\s{{1,2}}{_NAME}"
    r"(?= ?(?:[,.!?:;\n\u2013\u2014-]|$|(?:I|we|you|your|for)\b))",
    rf"\b(?i:(?:my|your) (?:{_RELATIVE})|(?:{_RECORD}) (?:is )?under)(?:,| is)? {_NAME}",
    rf"\b(?i:customer|guest|patient|client|passenger|tenant),? {_NAME}(?! [a-z]{{3,20}}s\b)",
    rf"\b(?i:tell|told|remind|inform|give) {_NAME}(?= (?:that|to|about|an?|the|s?he|we|it|his|her)\b)",
    rf"{_NAME}(?= here\b|['\u2019]s (?:{_RECORD}|{_RELATIVE})\b)",
    rf"\b((?:{_PART} ){{1,2}}{_PART}), (?:(?:{_RECORD}) #?\w{{0,4}}-?\d|\+?\d{{5}})",
    rf"(?:^|(?<=[.!?] ))(?!\w{{1,20}}(?:ly|ever|wise|s),){_NAME}, (?:your?|I|we)\b",
    rf"(?im)(?:^|[,.!] |\bit['\u2019]?s |\bthis is ){_ANY_CASE} here(?=[,.!]|$)(?<!\w{{2}}(?:ed|ng) here)",
    rf"\b(?i:hi|hello|hey|dear|sorry|thanks),? {_ANY_CASE}(?=,)",
    rf"(?m)(?<=[.!?] )[\u2013\u2014-] ?{_ANY_CASE}\.?$",
]
# These show a person too, but less surely, or one in a word problem.
_CHARACTERS = [
    rf"(?<![Tt]he )(?<![Aa] ){_NAME} (?:bought|asked|wants|wanted|lives|said|owes|complained)\b"
    r"(?! (?:on|at|with|from|by|during|before|after|online)\b)(?<!s bought)",
    rf"\b(?:(?i:his|her|their) (?:{_RELATIVE}),?|named) {_NAME}",
    rf"(?m)(?:^|(?<=[.!?] )|(?<=\d, ))({_PART}(?: {_PART}){{1,2}})(?=[.,]|$)",
]
_CODE = r"#?((?=[\w-]{0,24}\d)\w[\w-]{1,30}(?: (?:\d{2,6}|[A-Z]{2,3}|\d[A-Z]{2})\b){0,6})"
_NO_MEASURE = r"(?![\w-]|[.,:]\d| ?%| (?!is|was|has)[a-z]{2,12}s\b| (?:business|working|calendar|or more)\b)"
_CODES = [
    rf"\b(?i:(?:{_RECORD}|case|policy|member|membership|customer|tracking|serial|passport|licen[cs]e|patient)"
    r"(?: (?:number|no\.?|id|ref))?|ref|reference|id|pin|password|plate|reg|registration|postcode|zip|iban|ssn|"
    rf"seat|flat|apartment|(?:door|gate|access|entry|security|alarm|lockbox|confirmation) code)(?: is| was|:)? "
    rf"(?!\d\d?\b|\d{{1,3}}-[a-z]){_CODE}{_NO_MEASURE}",
    r"(?i)(?:\b(?:ending|ends|last (?:four|4)(?: digits)?)(?: in| with| are|:)? |[*•x]{4} ?)(\d{4})\b",
    rf"(?!(?<=[Tt]he )[A-Z]{{1,3}}\d{{4}}\b(?! (?:{_RECORD})))"  # "The XR5000" is a product.
    r"(?<![\w-])(#\d{4,20}|[A-Z]{1,5}-?\d{4,20}[A-Z\d-]{0,20}|[A-Z]{1,2}\d[A-Z\d]? \d?[A-Z]{2,3}(?<!AND)(?<! OR))\b"
    r"(?<! ON)(?<! AS)(?<! IN)(?<!SET)",
    r"(?i)\b(?:born(?: on)?|date of birth|dob)(?: is|:)? (\d[\d/.-]{3,9}(?: [a-z]{3,9} \d{4})?)",
]
_CONTACTS = [
    r"(?<![\w.+-])(?!(?i:support|help|info|billing|sales|returns|claims|privacy|security|contact|service)@)"
    r"([\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,5})",
    r"(?<![\w.,+-])(?!(?:1-|0|\()?800)(\+\d[\d ()-]{7,17}\d|\(?0\d[\d )-]{7,12}\d|(?:\(?\d{3}\)?[ .-])?555-\d{4}|"
    r"\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}|\d{3}-\d\d-\d{4}|\d{4}(?:[ -]\d{4}){3})\b",
    rf"\b(\d{{1,5}}[A-Za-z]?,? (?:{_WORD} ){{1,3}}(?i:street|st|road|rd|avenue|ave|lane|ln|drive|close|court|way|"
    rf"place|terrace|crescent|boulevard|blvd|square|row|gardens|mews|grove|hill|walk|parade)\b(?:, {_PART})?)",
    r"\b(\d{1,5} (?:[a-z]{3,20} ){1,2}(?:street|road|avenue|lane))\b(?<!the street)(?<!the road)",
    rf"\b({_CAPITAL}\w{{2,30}}(?:stra(?:ß|ss)e|weg|gasse|platz|straat|laan|gatan?|gade|vägen|ve[ij]|veien|katu)"
    r" \d{1,4}|"
    rf"(?:\d{{1,4}},? )?(?i:rue|calle|avenida) (?:[a-z]{{2,3}} ){{0,2}}{_WORD}(?: \d{{1,4}})?)",
]
_SECRET = "user ?name|login|handle|nickname|alias|pass(?:word|code|phrase)|token|secret|key|reference|ref|id|answer"
# These are the customer's when the conversation has them. In a correction alone they may be the company's.
_OWN = [
    r"(?<![\w.@-])(@\w{2,30}|\d{1,3}(?:\.\d{1,3}){3}|(?:[\w-]{2,63}\.){1,4}[a-z]{2,12})\b(?!@)",
    r"(?i)\b((?:[\da-f]{0,4}:){3,7}[\da-f]{1,4}|(?:[sprg]k|gh[pos]|xox[a-z]|key|tok)[-_][\w-]{6,99})",
    rf"(?i)\b(?:my|our) (?:\w{{1,20}} )?(?:{_SECRET})(?: is| was|:) [\"']?(?!{_NO_NAME})"
    r"(?!(?:\w{2,20}(?:ed|ing)|wrong|(?:in)?(?:correct|valid)|lost|stolen|broken|stuck|under)\b)(\w[\w!#$-]{2,60})",
    rf"\b(?i:{_RECORD}|{_SECRET}|code)(?: is|:)? #?([A-Z]{{4,20}})\b(?<![A-Z]ED)(?! [A-Z]{{2}})",
    rf"\b[Mm]y (?!(?:plan|tier|fare|card|new|old|first|last)\b)[a-z]{{2,20}}(?:,| is)?(?: called| named)? {_NAME}",
    rf"\b(?i:(?:work|stud[yi]|teach|employ)\w{{0,3}} (?:at|for|by)) {_NAME}",
    rf"\b((?:{_PART} ){{1,2}}(?:House|Cottage|Farm|Primary|School|Academy))\b",
    r"\bkeys? (?:is|are) (?:under|behind|inside) (?:the|a|my|our) (\w{2,20}(?: \w{4,20})?)",
]
_FIELD = re.compile(r"""["'](\w{1,40})\\?["']: ?(?:\\?"([^"\\\n]{2,200})|'([^'\n]{2,200})|(\d{3,30}))""")
_PERSONAL_FIELD = re.compile(
    r"(?:^|_)(?:id|e?mail|phone|mobile|address|street|postcode|zip|plate|last_?4|last_four|dob|birth|iban|pin|"
    r"(?:door|gate|access)_code|(?:order|account|card|tracking)_number|surname)$|"
    r"^(?:(?:first|last|full|user)_?name|(?:customer|guest|patient|passenger|holder|recipient|tenant)(?:_name)?)$"
)
_COMPANY = re.compile(r"(?i)\b(?:our|hotline|helpline|line|desk|team|warehouse)\b(?!.*\b(?:my|your|his|her)\b)[^.]*$")
_INTRODUCED = re.compile(rf"\b(?:i['\u2019]?m|i am|this is) (?!{_NO_NAME})([^\W\d_]{{2,30}})\b")
_LOWER = rf"(?!{_NO_NAME})[^\W\d_]{{2,30}}\b"
_RELATED = re.compile(rf"\b(?:my|our|your) (?:{_RELATIVE}|dogs?|cats?),? ({_LOWER}(?:(?:,| and) {_LOWER}){{0,4}})")
_OBJECT = re.compile(rf"\b(?:for|with|tell|bring) ({_LOWER})(?: and ({_LOWER}))?")
_SUBJECT = re.compile(r"(?m)(?:^|[.,:] |\b(?:so|but) )([^\W\d_]{2,30}) (?:is|was|has|can|should|gets|needs|must)")


def personal_details(text: str) -> list[str]:
    """The names, contact details, ids and codes in a text, each once."""
    values = (value for _, value in _personal_fields(text))
    return list(dict.fromkeys([*_matches(_NAMES, text), *_contacts(text), *_matches(_CODES, text), *values]))


def own_details(conversation: str) -> list[str]:
    """The handles, keys, hosts and the like that a conversation has, and what a customer gives as their own."""
    return _matches(_OWN, conversation)


def capitalised_pairs(text: str) -> list[str]:
    """Each two adjacent words with capitals: all that shows a full name in a language whose cues are unknown."""
    return re.findall(rf"\b(?!(?:D(?:er|ie|as|e)|Eine?|El|L[aeo]s?|Il|Het) )(?=({_WORD} {_WORD}))", text)


def people(text: str) -> list[str]:
    """The names that a text gives as a person's, on weaker cues than `personal_details` takes."""
    cued = _matches(_NAMES + _CHARACTERS, text)
    # "i'm ravi" reads like "i'm late", unless "ravi" also acts as a subject.
    cued += sorted(set(_INTRODUCED.findall(text.lower())) & set(_SUBJECT.findall(text.lower())))
    # So does "my cousin ravi" like "my cousin needs", unless "ravi" stands elsewhere as a person would.
    related = {name for names in _RELATED.findall(text.lower()) for name in re.findall(r"\w+", names)} - {"and"}
    cued += sorted(related.intersection(chain(_SUBJECT.findall(text.lower()), *_OBJECT.findall(text.lower()))))
    values = (value for field, value in _personal_fields(text) if not field.endswith(("id", "address", "street")))
    return cued + [value for value in values if re.fullmatch(r"[^\d@_]+", value)]


def _matches(patterns: list[str], text: str) -> list[str]:
    return [found for pattern in patterns for found in re.findall(pattern, text)]


def _contacts(text: str) -> Iterator[str]:
    """Emails, phone numbers and addresses, except those given as the company's own."""
    for pattern in _CONTACTS:
        for found in re.finditer(pattern, text):
            if not _COMPANY.search(text[max(0, found.start() - 50) : found.start()]):
                yield found[1]


def _personal_fields(text: str) -> Iterator[tuple[str, str]]:
    """The fields of JSON records that identify someone, with their values."""
    for found in _FIELD.finditer(text):
        field = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", found[1]).lower()
        value = found[2] or found[3] or found[4]
        # A tool call has a "name" too, which is in lower case.
        if _PERSONAL_FIELD.search(field) or (field == "name" and re.fullmatch(_NAME, value)):
            yield field, value
