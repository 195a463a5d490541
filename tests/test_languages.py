"""Search with messages as people send them: in other languages, long, and wrapped in other text."""

# ruff: noqa: RUF001
import json
import time
from itertools import combinations

import numpy as np
import pytest

from critgraph import CritBank
from critgraph.bank import embedding
from critgraph.bank.critbank import MIN_SIMILARITY
from critgraph.bank.embedding import MiniLM
from critgraph.bank.queries import queries, question_keys, with_topic

# Three unrelated questions, then the first in other words.
LANGUAGES = {
    "zh": ["我怎么取消我的订单？", "我怎么申请发票？", "你们的停车场在哪里？", "订单可以取消吗"],
    "ja": ["注文をキャンセルできますか？", "領収書を発行できますか？", "駐車場はどこですか？", "注文のキャンセル方法"],
    "ko": ["주문을 취소할 수 있나요?", "영수증을 받을 수 있나요?", "주차장은 어디인가요?", "주문을 취소하고 싶어요"],
    "th": ["ยกเลิกคำสั่งซื้อได้ไหม", "ขอใบเสร็จได้ไหม", "ที่จอดรถอยู่ตรงไหน", "ต้องการยกเลิกคำสั่งซื้อครับ"],
    "ru": ["Как мне отменить заказ?", "Как мне получить чек?", "Где у вас парковка?", "Хочу отменить свой заказ"],
    "ar": ["كيف يمكنني إلغاء الطلب؟", "كيف يمكنني طباعة الفاتورة؟", "أين موقف السيارات؟", "أريد إلغاء طلبي"],
    "hi": ["मैं ऑर्डर कैसे रद्द करूँ?", "मैं रसीद कैसे पाऊँ?", "पार्किंग कहाँ है?", "मुझे अपना ऑर्डर रद्द करना है"],
    "de": [
        "Wie kann ich den Auftrag stornieren?",
        "Wie kann ich bar zahlen?",
        "Wo ist der Parkplatz?",
        "Auftrag bitte stornieren",
    ],
    "es": [
        "¿Cómo puedo cancelar mi pedido?",
        "¿Cómo puedo obtener la factura?",
        "¿Dónde está el aparcamiento?",
        "Quiero cancelar el pedido",
    ],
}
MINUTES = (
    "The allotment society met in the village hall on Tuesday evening. Members agreed to repair the north fence "
    "before lambing, and to share the cost of two water butts. The treasurer reported a small surplus from the "
    "seed swap. Several plots by the stream flooded in March, and their holders were offered raised beds. "
)
STORED, REWORDED, UNRELATED = "How do I cancel my subscription?", "Can I end my subscription?", "Name a tall mountain."
WRAPPERS = {
    "paste before": lambda text: f"{MINUTES * 4}\n\n{text}",
    "paste running on": lambda text: f"{MINUTES * 4}{text}",
    "paste on the line above": lambda text: f"Minutes\n\n{MINUTES * 4}\n\nThe meeting closed at nine.\n{text}",
    "JSON": lambda text: (
        f'Session info:\n{{"app": "kiosk", "user": {{"tier": "gold"}}, "zone": "Europe/Oslo"}}\n{text}'
    ),
    "fenced JSON": lambda text: (
        f"Context:\n```json\n{json.dumps({'app': 'kiosk', 'seats': [1, 2]}, indent=2)}\n```\n{text}"
    ),
    "JSON after": lambda text: f'{text} {{"app": "kiosk", "tier": "gold member"}}',
    "headers": lambda text: f"From: kiosk@example.org\nCustomer tier: gold\nTime zone: Europe/Oslo\n\n{text}",
    "tags": lambda text: f"<context>\n<app>kiosk</app>\n<tier>gold</tier>\n</context>\n{text}",
}
COMPLAINT = [("user", "The kettle I got from you leaks all over the worktop."), ("assistant", "Sorry. Anything else?")]


def related(asked, keys):
    """Whether the best pair of a query and a key reaches the floor."""
    first, second = (np.array(MiniLM().embed_documents(texts)) for texts in (asked, keys))
    return (first @ second.T).max() >= MIN_SIMILARITY


@pytest.mark.parametrize("language", LANGUAGES)
def test_in_another_language_like_wording_is_related_and_nothing_else(tmp_path, language):
    *questions, reworded = LANGUAGES[language]
    assert not any(related([one], [other]) for one, other in combinations(questions, 2))
    bank = CritBank(tmp_path)
    lessons = [bank.add(question, "m", "c") for question in questions]
    assert bank.search(reworded) == lessons[:1]


@pytest.mark.parametrize(
    "text",
    [
        "A bank recognises its embedder by the vector of this sentence.",
        "rivers near los angeles",
        "pls refnd ordr",
        "Is the café in São Paulo open?",
        "What does 谢谢 mean on a receipt?",
        "SELECT t.nm FROM cust_tbl AS t WHERE t.qty > 3",
        r"Solve $\sin α + \cos β = π$ for α.",
        "",
    ],
)
def test_english_code_and_formulas_keep_the_models_own_vector(monkeypatch, text):
    vector = MiniLM().embed_query(text)
    monkeypatch.setattr(embedding, "is_foreign", lambda *_: False)
    assert vector == MiniLM().embed_query(text)


@pytest.mark.parametrize(
    "question",
    [
        STORED,
        "thanks",
        "Error: disk full",
        "Ana has 3 pears. She eats one. How many are left?",
        "Which is a metal?\nA: tin\nB: wax",
        "A baker fills trays with rolls, and sells some of the trays each hour. " * 5 + "How many rolls are left?",
    ],
)
def test_a_plain_question_is_its_own_query_and_key(question):
    assert queries([], question) == question_keys([], question) == [question]


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_the_question_decides_whatever_it_is_wrapped_in(wrapper):
    wrap = WRAPPERS[wrapper]
    for asked, stored in [(wrap, str), (str, wrap), (wrap, wrap)]:
        keys = question_keys([], stored(STORED))
        assert related(queries([], asked(REWORDED)), keys)
        assert not related(queries([], asked(UNRELATED)), keys)
    assert not related(queries([], MINUTES), question_keys([], wrap(STORED)))


@pytest.mark.parametrize(
    "message",
    [
        f"{STORED}\n\n{MINUTES * 4}",
        f"{MINUTES * 4}\n\n{STORED}\n\nMany thanks,\nRobin Vale",
        f"{MINUTES * 4} and the vote on {STORED}",
        f"{MINUTES * 2}{STORED}",
        f"{MINUTES * 600}{STORED}",
        json.dumps({"app": "kiosk", "tier": "gold", "text": STORED}),
    ],
    ids=["first", "before a signature", "after a broken paste", "chatty", "huge", "in a field"],
)
def test_the_question_is_found_wherever_it_stands(message):
    assert STORED in queries([], message) and STORED in question_keys([], message)


@pytest.mark.parametrize(
    "closing",
    [
        "What does this mean?",
        "Can you help?",
        "Answer in one word.",
        "What is the tone of the text?",
        "Cheers,\nRobin Vale",
    ],
)
def test_a_long_text_stays_whole_if_its_closing_words_need_it(closing):
    message = f"{MINUTES * 4}\n\n{closing}"
    assert queries([], message)[0] == question_keys([], message)[0] == message


@pytest.mark.parametrize(
    "question",
    ["Is there a loyalty scheme?", "Thanks. Do you sell gift vouchers?", "Is it possible to pay by cheque?"],
)
def test_a_new_question_is_not_stored_under_the_topic_before_it(question):
    assert question_keys(COMPLAINT, question) == queries(COMPLAINT, question) == [question]
    assert with_topic(COMPLAINT, question) == question


@pytest.mark.parametrize(
    "question", ["Can I send it back?", "ok thanks, please do", "How long is the guarantee on the item I bought?"]
)
def test_a_follow_up_is_stored_and_asked_with_its_topic(question):
    placed = f"{COMPLAINT[0][1]}\n{question}"
    assert question_keys(COMPLAINT, question) == [placed]
    assert placed in queries(COMPLAINT, question)


def test_a_request_needs_no_question_mark_and_may_say_it():
    request = "My subscription renews soon, please stop it today."
    for message in (f"{request}\n\n{MINUTES * 4}", f"{MINUTES * 4}\n\n{request}", WRAPPERS["JSON"](request)):
        assert question_keys([], message) == [request]


def test_a_follow_up_is_seen_through_metadata():
    wrap = WRAPPERS["headers"]
    earlier = [("user", wrap(COMPLAINT[0][1])), COMPLAINT[1]]
    assert question_keys(earlier, wrap("Can I send it back?")) == [f"{COMPLAINT[0][1]}\nCan I send it back?"]


def test_a_tools_result_is_put_in_words():
    result = {"id": "A-17", "state": "open", "payment": {"code": "CARD_EXPIRED"}, "needsReview": True, "paid": False}
    assert queries([], json.dumps(result))[1:] == ["card expired", "needs review", "state: open"]
    assert related(queries([], json.dumps(result)), ["If a card has expired, ask for another."])
    assert len(queries([], json.dumps([{"note": f"shelf {n} is empty"} for n in range(99)]))) == 8


@pytest.mark.parametrize("piece", [" ", "\n", '{"', '"a":"', '\\"', "<ab ", "ab: c\n", "? ", "我", "é ", "```\n", "a"])
def test_no_message_takes_long(piece):
    text = f"x{piece * (200_000 // len(piece))}y"
    MiniLM().embed_query("")
    start = time.process_time()
    MiniLM().embed_documents(queries([("user", text), ("assistant", text)], text))
    question_keys([("user", text)], text)
    assert time.process_time() - start < 5
