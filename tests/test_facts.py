import time

import pytest

from critgraph.rules.facts import content_words, negated, quantities, sentences


def test_sentences_are_split_at_stops_lines_and_bullets():
    text = "Mr. Li opens at 9 a.m. on Monday. Tea is 2.50! We close at 5 p.m. Come early\n- No dogs\n2. No cats\n\n---"
    assert sentences(text) == [
        "Mr. Li opens at 9 a.m. on Monday.",
        "Tea is 2.50!",
        "We close at 5 p.m.",
        "Come early",
        "No dogs",
        "No cats",
    ]
    assert sentences("可以退货。不能换货。") == ["可以退货。", "不能换货。"]


@pytest.mark.parametrize(
    "ways",
    [
        ["two weeks", "14 days", "a fortnight", "14-day"],
        ["12 months", "one year", "a year"],
        ["an hour", "60 minutes"],
        ["half an hour", "30 mins"],
        ["3 pm", "15:00", "3 p.m.", "three in the afternoon"],
        ["noon", "12 pm", "12:00"],
        ["$1,200", "1200 dollars", "USD 1200", "one thousand two hundred dollars", "$1.2k"],
        ["€4.99", "4,99 €"],
        ["25%", "twenty-five per cent", "25 percent"],
        ["Sundays", "sunday"],
        ["1 March", "March 1st"],
        ["2 kg", "2000 grams"],
        ["two bags", "2 bags"],
        ["3-5 days", "three to five days", "3 days or 5 days"],
        ["9 to 5 pm", "09:00-17:00"],
    ],
)
def test_a_quantity_is_the_same_however_it_is_written(ways):
    assert quantities(ways[0])
    assert all(quantities(way) == quantities(ways[0]) for way in ways)


def test_quantities_of_other_kinds_or_units_differ():
    found = quantities("$5, £5, 5%, 5 days, 5 hours, 5 pm, 5 am, 5 kg, 5 bags, 5 guests, 5")
    assert len(set(found)) == 11


def test_a_quantity_keeps_the_text_it_came_from():
    assert [found.text for found in quantities("Pay $5 a month within Two Weeks.")] == ["$5", "Two Weeks"]


@pytest.mark.parametrize("text", ["AB12", "12AB", "ORD-1234", "#5512", "no one", "the new one", "wait a second"])
def test_ids_and_figures_of_speech_are_not_quantities(text):
    assert quantities(text) == []


def test_content_words_are_stems_without_stop_words_or_quantities():
    assert content_words("The Deliveries aren't shipped in 30 days") == content_words("delivery, shipping")
    assert content_words("退货期限") == ["退货", "货期", "期限"]


def test_negation():
    assert all(map(negated, ["No dogs.", "We can\u2019t.", "Never do it.", "It is non-refundable."]))
    assert not negated("Note the notice.")


@pytest.mark.parametrize("piece", [" ", "1", "1,", "one ", "a.", "a. ", "-", "$", "a", "1-", "\u0130 1 \u017fec "])
def test_long_odd_text_is_read_quickly(piece):
    started = time.process_time()
    for read in (sentences, quantities, content_words, negated):
        read(piece * 10_000)
    assert time.process_time() - started < 3
