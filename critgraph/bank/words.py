"""Splitting text into words, and telling those that name a topic from those that any message may have."""

# ruff: noqa: RUF001
import re
import unicodedata

IDEOGRAPHS = "\u3400-\u9fff"
_UNSPACED = f"{IDEOGRAPHS}\u3040-\u30ff\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # kana, Thai, Lao, Burmese, Khmer
_VOWEL_SIGNS = "\u0900-\u0963\u0966-\u0dff"  # Indic scripts write vowels as marks, which \w leaves out.
_WORD = re.compile(rf"[{_UNSPACED}]+|(?:(?![{_UNSPACED}_])[\w{_VOWEL_SIGNS}])+")
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
_MOST_CHARACTERS = 16_000
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f]")  # accents, Hebrew and Arabic vowels


def folded(text: str) -> str:
    """The text without case or accents."""
    return unicodedata.normalize("NFC", _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text.casefold())))


def _listed(text: str) -> frozenset[str]:
    return frozenset(folded(text).split())


ENGLISH = _listed("""
    a about after again all also am an and any are as at be been before but by can cannot could d did didn do does
    doesn don each for from get got had has have he her here him his how i if in into is isn it its just ll m many may
    me might much must my no not now of on one ones or our out re s same shall she should so some still t than that
    the their them then there these they this those to too up us ve very was we were what when where which who why
    will with won would you your
    advance forward hear hearing sincerely faithfully soon advice advise afternoon anyone anything anyway
    appreciate appreciated best cheers dear else evening
    explain fine going good great happen happened happens hello help hey hi hope idea ideas kind know let look mean
    means morning need next now ok okay option options please possible quick question really regards right something
    sorry sort suggest sure tell thank thanks think thoughts want way well wrong yeah yes
""")
"""English's function words, and the courtesies and stock phrases of a request."""

FOREIGN = _listed("""
    aber alle am an auch auf aus bei bin bitte danke das dass dem den der des die diese diesem diesen dieses du ein eine
    einem einen einer es für gibt habe haben hallo ich ihr ihre im in ist kann können mein meine meinem meinen meiner
    mich mir mit möchte muss nach nicht noch oder sich sie sind soll um und viel vom von wann warum was welche
    wenn werden
    wie wir wird wo würde zu zum zur zurück ab brauche gern gerne hier hinzu vor weg wieder
    al como con cual cuando cuanto de del donde el en esta este favor gracias hacer hay hola la las lo los me mi mis no
    necesito para pero por puede pueden puedo que quiero se si su sus tengo tiene un una
    au aux avec bonjour ce cette combien comment dans dois elle est et faire il je le les ma merci mes mon ne nous ou
    pas peut peux pour pourquoi puis quand quel quelle qui sont suis sur une votre vous
    che ciao cosa della devo di gli grazie ho mia mio non posso quale quando quanto sono vorrei
    da dos em eu meu minha não obrigado olá onde os qual quero uma você
    dat een het hoe ik kan mijn naar niet op te van voor waar wanneer wat zijn
    att av det ett hur hvad hvordan ikke inte jag jeg med och og på som til är
    ada apa bagaimana bisa dan dengan ini itu saya tidak untuk yang
    ben benim bir bu için mı mu nasıl nedir ve
    czy jak jest mogę moje mój na nie się
    а в вы где для до есть за и из или как какая какой когда ли мне мной могу можно мое мои мой моя мою на не
    нужно о по пожалуйста почему с сколько у что это я
    أريد أن أنا أين إلى عن على في كم كيف لا لدي لماذا لي ما ماذا متى مع من هذا هذه هل هو هي يمكن يمكنني الخاص الخاصة بي
    अपना अपनी आप और कब कहाँ क्यों कर करूँ करें का कितना कितनी की के कैसे को
    क्या पर मुझे में मेरा मेरी मेरे मैं सकता सकती सकते से हूँ है
    हैं
    수 내 제 좀 어떻게 언제 어디서 무엇인가요 있나요 있습니까 있어요 하나요 해야 하면 되나요 주세요 싶어요 싶습니다
""")
"""The like in German, Spanish, French, Italian, Portuguese, Dutch, Danish, Swedish, Indonesian, Turkish, Polish,
Russian, Arabic, Hindi and Korean."""

_RUN_TOGETHER = _listed("""
    请问 请 你好 您好 谢谢 我们 你们 我 你 您 的 了 吗 呢 吧 是 有 在 可以 能 想 要 怎么办 怎么样
    怎么 如何 什么 多少 一个 一下 这个
    できますか ください でしょうか ですか ますか ました ません します したい です ます すれば どう いい には
    について を は の が に
    อย่างไร ยังไง ได้ไหม ไหม เท่าไหร่ อะไร สามารถ ต้องการ ฉัน ครับ ค่ะ ของ ที่ ได้
""")
"""The like in Chinese, Japanese and Thai, which put no spaces around them."""

_RUN_TOGETHER_WORD = re.compile("|".join(sorted(_RUN_TOGETHER, key=lambda word: (-len(word), word))))
COMMON = ENGLISH | FOREIGN | _RUN_TOGETHER


def ends(text: str) -> str:
    """The text, less its middle if it is very long. What a message asks is near one of its ends."""
    half = _MOST_CHARACTERS // 2
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:half]}\n{text[-half:]}"


def length(text: str) -> int:
    """About how many words a text has, in any script."""
    return len(text.split()) + len(_UNSPACED_CHARACTER.findall(text)) // 2


def words(text: str) -> list[str]:
    """The words, folded. In a script that has no spaces, a word lasts until a common one."""
    return _WORD.findall(_RUN_TOGETHER_WORD.sub(r" \g<0> ", folded(text)))


def topic_words(text: str) -> list[str]:
    """The words that say what a text is about."""
    return [word for word in words(text) if word not in COMMON and word[0].isalpha() and len(word.encode()) > 1]
