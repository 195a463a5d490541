import time
from functools import cache

import numpy as np
import pytest
from embedder import Words

from critgraph.rules.conflicts import Claim, Instructions, compare


@cache
def embed(text):
    vector = np.array(Words().embed_query(text))
    return vector / np.linalg.norm(vector)


def never(text):
    raise AssertionError(f"Embedded {text!r}")


def both_ways(a, b):
    return {compare(Claim(a), Claim(b), embed), compare(Claim(b), Claim(a), embed)}


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Returns are accepted within two weeks.", "Customers have 30 days to send an item back."),
        ("Standard delivery costs $6.99.", "We charge $4.99 for standard shipping."),
        ("Parking is $25 per night.", "Guests can park for free."),
        ("Check-out is at 11 am.", "Guests must check out by noon."),
        ("The return window is 60 days, not 30.", "Items can be returned within 30 days."),
        ("Sale items are non-refundable.", "Sale items can be refunded."),
        ("Orders are delivered in 3 days.", "Delivery takes one week."),
        ("Smoking is prohibited on balconies.", "You may smoke on the balcony."),
        ("No receipt is needed for a return.", "Returns require a receipt."),
        ("Points never expire.", "Points expire after 18 months."),
        ("El plazo de devolución es de 14 días.", "El plazo de devolución es de 30 días."),
    ],
)
def test_another_value_or_the_opposite_contradicts(a, b):
    assert both_ways(a, b) == {"contradicts"}


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Laptops have a 2 year warranty.", "Mattresses have a 10 year warranty."),
        ("Express delivery costs $12.", "Standard delivery costs $5."),
        ("On Sundays we close at 4 pm.", "On weekdays we close at 6 pm."),
        ("The pool opens at 7 am.", "The pool closes at 9 pm."),
        ("Refunds are available for 30 days.", "Refunds take 5 days."),
        ("Stays must be at least 2 days.", "Stays may be up to 14 days."),
        ("The Pro plan is $29 a month.", "The Pro plan is $290 a year."),
        ("The day rate is $20.", "The night rate is $30."),
        ("Zone 1 delivery costs $5.", "Zone 2 delivery costs $8."),
        ("Flights from Oslo to Rome cost $90.", "Flights from Rome to Oslo cost $70."),
        ("Orders over $40 ship for $1.", "Orders under $40 ship for $6."),
        ("Orders over $50 ship free.", "Shipping costs $5."),
        ("Guide dogs are allowed.", "Dogs are not allowed."),
        ("Sale items can be exchanged, but not refunded.", "Items can be refunded."),
        ("Booking is not required.", "Booking is possible."),
        ("Never refund without a receipt.", "Refund to the original card."),
    ],
)
def test_other_subjects_aspects_and_exceptions_are_unrelated(a, b):
    assert both_ways(a, b) == {"unrelated"}


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("A locker costs $5.", "A locker rental costs $8."),
        ("Refunds within 30 days.", "Refunds take 5 days."),
        ("Guests cannot edit files.", "Users can edit files."),
        ("The market is on Tuesday.", "The market is on Friday."),
    ],
)
def test_a_person_decides_what_is_uncertain(a, b):
    assert both_ways(a, b) == {"may_contradict"}


@pytest.mark.parametrize(
    ("new", "old"),
    [
        ("Deposits are kept for 9 days.", "Deposits are kept for 5 days. Keys must be handed in."),
        ("Sale items can be refunded.", "Sale items can be exchanged, but not refunded."),
    ],
)
def test_a_claim_that_says_more_is_not_retired_unread(new, old):
    assert compare(Claim(new), Claim(old), embed) == "may_contradict"
    assert compare(Claim(old), Claim(new), embed) == "contradicts"


@pytest.mark.parametrize("question", ["What is your returns window?", "Can I return a lamp?", "Is it too late?"])
def test_whole_rules_that_differ_in_a_value_contradict_whatever_was_asked(question):
    old = Claim("Returns are accepted for 21 days.", "How long do I have to return a kettle?")
    assert compare(Claim("Returns are accepted for 45 days.", question), old, embed) == "contradicts"


def test_a_rate_in_a_telling_unit_needs_no_subject():
    instructions = Instructions("Each rental has a daily allowance of 300 km.", embed)
    assert instructions.conflict(Claim("You are allowed 200 km per day."))
    assert not instructions.conflict(Claim("You are allowed 300 km per day."))


def test_the_same_fact_in_other_words_repeats():
    assert both_ways("Returns are accepted within a fortnight.", "You have 14 days to return an item.") == {"repeats"}
    assert both_ways("Delivery takes 3 days.", "Delivery takes 3 days. It costs $5.") == {"unrelated"}


@pytest.mark.parametrize(("new", "old"), [("14 days.", "30 days."), ("No.", "Yes."), ("Lyon", "Paris"), ("-5", "5")])
def test_bare_answers_to_one_question_contradict(new, old):
    assert compare(Claim(new, "what is it"), Claim(old, "What is it?"), never) == "contradicts"
    assert compare(Claim(old.lower(), "what is it"), Claim(old, "What is it?"), never) == "repeats"


def test_a_reworded_question_is_the_same_question():
    old = Claim("You have 30 days.", "How long can I wait to return an item?", "60 days.")
    new = Claim("You have 14 days.", "What is the deadline for returning an item?", "You have 30 days.")
    assert compare(new, old, never) == "contradicts"


def test_a_correction_contradicts_the_claim_that_its_mistake_made():
    old = Claim("Call the branch.", "How can I report my lost card?")
    new = Claim("Use the form in the app.", "How do I report a lost card?", "Please call the branch.")
    assert compare(new, old, embed) == "contradicts"
    assert compare(Claim("Apologise first.", new.question, new.mistake), old, embed) != "contradicts"


@pytest.mark.parametrize("answer", ["{} years", "The warranty is {} years.", "The warranty covers it for {} years."])
def test_earlier_turns_tell_two_subjects_apart(answer):
    laptop = Claim(answer.format(2), "I bought a laptop.\nWhat is the warranty period?")
    mattress = Claim(answer.format(10), "I bought a mattress.\nWhat is the warranty period?", laptop.text)
    assert compare(mattress, laptop, embed) != "contradicts"
    assert compare(Claim(laptop.text, mattress.question), laptop, embed) != "repeats"


def test_the_answer_to_a_narrower_question_is_an_exception():
    new = Claim("14 days.", "How long do I have to return a sale item?", "30 days.")
    assert compare(new, Claim("30 days.", "How long do I have to return an item?"), embed) == "unrelated"


def test_two_rules_from_one_conversation_both_stay():
    new, old = (Claim(rule, "My order is late!", "Wait.") for rule in ("Apologise first.", "Check the tracking."))
    assert compare(new, old, embed) == "unrelated"


def test_claims_that_share_no_word_are_not_embedded():
    assert compare(Claim("Towels cost $2."), Claim("Parking costs $5."), never) == "unrelated"


PROMPT = """You are the assistant of a furniture shop. Be brief.
- Returns are accepted within 45 days.
- Standard delivery costs $8, and express delivery costs $19.
- We do not match prices.
- The showroom is open from 9 am to 6 pm."""


@pytest.mark.parametrize(
    ("claim", "sentence"),
    [
        (Claim("You have 30 days.", "How long do I have to send it back?"), "Returns are accepted within 45 days."),
        (Claim("Sorry! Express shipping is $15."), "Standard delivery costs $8, and express delivery costs $19."),
        (Claim("Offer to match the price."), "We do not match prices."),
        (Claim("The showroom shuts at 5."), "The showroom is open from 9 am to 6 pm."),
        (Claim("The showroom closes at 18:00."), None),
        (Claim("Express shipping is $19."), None),
        (Claim("Sale items can be returned within 14 days."), None),
        (Claim("Gift wrapping costs $4."), None),
        (Claim(""), None),
    ],
)
def test_a_claim_is_checked_against_the_system_prompt(claim, sentence):
    assert Instructions(PROMPT, embed).conflict(claim) == sentence


def test_in_other_languages_only_words_decide():
    instructions = Instructions("笔记本保修2年", never)
    assert instructions.conflict(Claim("笔记本保修3年"))
    assert not instructions.conflict(Claim("床垫保修10年"))


def test_a_claim_that_one_sentence_agrees_with_is_not_in_conflict():
    assert Instructions("Delivery costs $5.\nDelivery costs $8.", embed).conflict(Claim("Shipping is $8.")) is None


def test_the_embedder_finds_a_conflict_in_other_words():
    def knows_synonyms(text):
        return embed(text.lower().replace("couch", "sofa"))

    instructions = Instructions("A sofa costs $900.", knows_synonyms)
    assert instructions.conflict(Claim("A couch costs $700."))
    assert not instructions.conflict(Claim("A table costs $700."))


def test_an_embedder_that_finds_everything_alike_raises_no_false_alarm():
    def crowded(text):
        return np.append(embed(text) * 0.5, 0.75**0.5)

    assert Instructions(PROMPT, crowded).conflict(Claim("Gift wrapping is $9.")) is None


@pytest.mark.parametrize("piece", ["It costs $5. ", "no ", " ", "1, a ", "; not x", "Zone 1 "])
def test_a_long_prompt_is_read_quickly_and_without_the_embedder(piece):
    started = time.process_time()
    Instructions(piece * 5000, never)
    assert time.process_time() - started < 3
