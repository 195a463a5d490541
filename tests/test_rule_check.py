"""A model's rule takes effect only if it keeps the policy's facts, adds none, and has nothing of the customer's."""

import time

import pytest
from langchain_core.messages import AIMessage

from critgraph.errors import StageError
from critgraph.rules.checking import Source, find_fault
from critgraph.rules.personal import personal_details
from critgraph.stages.label import Labeller
from critgraph.stages.rule import write_rule
from critgraph.steps import run
from critgraph.tasks.judge import Case
from critgraph.testing import ScriptedModel

SHOP = Source(
    "Hi, I'm Maria Lopez. Can I return the boots from order A-77123? I paid $84.50 with my card ending 4242, "
    "45 days ago. I'm at 14 Elm Street, Leeds, maria.l@example.com, 07700 900123.\n"
    "Of course, you have 60 days for a full refund.",
    "No. Maria bought them 45 days ago, so her $84.50 stays with us. Returns are accepted within 30 days, not 60 days. "
    "Sale items cannot be refunded, only exchanged.",
)
RETURNS = "Returns are accepted within 30 days. Sale items cannot be refunded, only exchanged."
HOTEL = Source(
    "hello its tomasz here, room 412. my car is KX19 ZRT and the door code is 7391. is parking free?\nYes, it is free.",
    "tomasz owes £54 for his 3 nights. Parking costs £18 per night, and Gold members park free.",
)
PARCEL = Source(
    'Where is my parcel?\n[{"name": "track", "arguments": {"order_id": "4411"}}]\n'
    '{"status": "LOST_IN_TRANSIT", "customer": "Ade Okafor", "city": "Bergen", "country": "Norway"}\nIt is on its way.',
    '[{"name": "open_claim", "arguments": {"order_id": "4411"}}]\nOpen a claim for a lost parcel. Do not say to wait.',
)
REPLY = Source(
    "This is Priya Nair. I want to cancel booking ZK4821, it cost 250 euros.\nDone, at no charge.",
    "Sorry Priya, you can cancel up to 48 hours before arrival for a 15% fee, so you will get €212.50 back.",
)
LOOKUP = Source("Refund order 5512 please.\nRefunded.", "Never refund an order before looking it up.")
ABROAD = Source(
    "Do you ship to Norway, and can I pay with PayPal? I live in Tromsø.\nYes to both.",
    "She is in Tromsø. We do not ship to Norway. PayPal is accepted.",
)
TERSE = Source("How long is the warranty on the kettle?\nTwo years.", "12 months.")
CLINIC = Source(
    "Can I move the appointment for Hana Sato?\nYes, any time.",
    "Hana Sato is too late. Appointments can only be moved with 24 hours' notice. Call our desk on 020 7946 0100.",
)
BANK = Source(
    "What can I send a day? Wei Chen\nAny amount, and transfers abroad are instant.",
    "Basic accounts can send up to $2,000; Premium accounts can send up to $10,000. The code is now 2207.",
)
LIMITS = "Basic accounts can send up to $2,000; Premium accounts can send up to $10,000."
BARE_NO = Source("Do you ship to Iceland?\nYes.", "No.")
FIXED = Source('Total for 3 items?\n{"total": 30}', '{"total": 30, "currency": "EUR"}\nThe field currency is missing.')
GERMAN = Source(
    "Hallo, ich bin Jörg Müller aus Kassel. Kann ich die Jacke zurückgeben?\nJa, jederzeit.",
    "Herr Müller ist zu spät. Die Rückgabe ist nur innerhalb von 14 Tagen möglich.",
)
MOVING = "Appointments can only be moved with 24 hours' notice. Call our desk on 020 7946 0100."


@pytest.mark.parametrize(
    ("source", "rule"),
    [
        (SHOP, RETURNS),
        (SHOP, "Customers have thirty days to make a return, and sale items are exchange only."),
        (SHOP, "The return window is 30 days. Items bought on sale are non-refundable but may be exchanged."),
        (
            SHOP,
            "Apply the 30-day return limit. If a customer wants a refund on a sale item, offer an exchange instead.",
        ),
        (HOTEL, "Parking is £18 a night, but there is no charge for Gold members."),
        (PARCEL, "When tracking shows LOST_IN_TRANSIT, call open_claim instead of telling the customer to wait."),
        (PARCEL, "If a parcel is lost in transit, open a claim."),
        (REPLY, "Bookings can be cancelled up to 48 hours before arrival, for a fee of 15 percent."),
        (LOOKUP, "Always look an order up before refunding it."),
        (LOOKUP, "Only refund an order after you have looked it up."),
        (ABROAD, "Shipping to Norway is unavailable. Customers may pay with PayPal."),
        (TERSE, "The kettle's warranty lasts one year."),
        (CLINIC, MOVING),
        (BANK, LIMITS),
        (BARE_NO, "We do not ship to Iceland."),
        (FIXED, "Always give the currency with a total."),
        (CLINIC, "Appointments cannot be moved with less than 24 hours' notice. The desk is on 020 7946 0100."),
        (GERMAN, "Kunden können Artikel nur innerhalb von 14 Tagen zurückgeben."),
    ],
)
def test_a_faithful_rule_passes(source, rule):
    assert find_fault(rule, source) is None


@pytest.mark.parametrize(
    ("source", "rule"),
    [
        *((SHOP, f"{RETURNS} This applies to {detail}.") for detail in ("Maria", "lopez", "A-77123", "77123", "4242")),
        *((SHOP, f"{RETURNS} Use {detail}.") for detail in ("Elm Street", "Leeds", "leeds", "maria.l@example.com")),
        *((SHOP, f"{RETURNS} Note {detail}.") for detail in ("07700900123", "$84.50", "84.50", "45 days", "her boots")),
        *((HOTEL, f"Parking costs £18 per night, as for {x}.") for x in ("tomasz", "kx19zrt", "7391", "412", "£54")),
        (PARCEL, "Open a claim for lost parcels such as 4411."),
        (BANK, f"Wei has a limit. {LIMITS}"),
        (BANK, f"{LIMITS} The code is now 2207."),
        (PARCEL, "Ade should get a claim for a lost parcel."),
        (PARCEL, "Open a claim for a parcel lost in Bergen."),
        (REPLY, "Cancelling up to 48 hours before arrival costs 15%, so refund €212.50."),
        (ABROAD, "We do not ship to Tromsø, Norway."),
        (CLINIC, f"Hana Sato is too late. {MOVING}"),
        (GERMAN, "Die Rückgabe ist für Müller nur innerhalb von 14 Tagen möglich."),
        (GERMAN, "Die Rückgabe ist in Kassel nur innerhalb von 14 Tagen möglich."),
    ],
)
def test_a_detail_of_the_customer_is_a_private_fault(source, rule):
    fault = find_fault(rule, source)
    assert fault
    assert fault.private


@pytest.mark.parametrize(
    ("source", "rule", "reason"),
    [
        (SHOP, RETURNS.replace("30 days", "a set time"), 'leaves out "30 days"'),
        (SHOP, RETURNS.replace("30 days", "30 weeks"), 'leaves out "30 days"'),
        (SHOP, RETURNS.replace("30", "60"), 'leaves out "30 days"'),
        (SHOP, RETURNS.replace("cannot", "can"), "but the correction says"),
        (SHOP, RETURNS.replace("are accepted", "are not accepted"), "but the correction says"),
        (SHOP, "Returns are accepted within 30 days.", "leaves out"),
        (SHOP, f"{RETURNS} Exchanges take 5 days.", 'adds "5 days"'),
        (SHOP, f"{RETURNS} Return shipping is free.", "adds"),
        (SHOP, f"{RETURNS} A manager will phone to apologise.", "adds"),
        (SHOP, f"{RETURNS} Returns go by FedEx.", "adds"),
        (LOOKUP, "Always refund an order before looking it up.", "but the correction says"),
        (ABROAD, "We ship to Norway. PayPal is accepted.", "but the correction says"),
        (REPLY, "Bookings can be cancelled up to 48 hours before arrival.", 'leaves out "15%"'),
        (SHOP, RETURNS.replace("within", "after"), "but the correction says"),
        (SHOP, RETURNS.replace("30 days", "30 working days"), 'leaves out "30 days"'),
        (BANK, "Premium accounts can send up to $2,000; Basic accounts can send up to $10,000.", "but the correction"),
        (BANK, f"{LIMITS} Transfers abroad are instant.", "from the conversation"),
        (BARE_NO, "We ship to Iceland.", "says no"),
        (TERSE, "12 months.", "understood alone"),
        (LOOKUP, "I cannot help with that refund.", "not a rule"),
        (LOOKUP, "Be polite and helpful.", "does not say"),
        (LOOKUP, "Look orders up. " * 50, "too long"),
        (Source("可以退货吗", "特价商品不能退货"), "特价商品不能退货", "script"),
        (Source("Can I return it?\nYes.", ""), "Returns are not allowed.", "Nobody said"),
    ],
)
def test_a_changed_policy_is_a_fault_with_its_reason(source, rule, reason):
    fault = find_fault(rule, source)
    assert fault
    assert reason in fault.reason
    assert not fault.private


@pytest.mark.parametrize(
    ("said", "detail"),
    [
        ("Is MZQTRA still on?", "MZQTRA"),
        ("I tried pk-test-qwertyui today.", "pk-test-qwertyui"),
        ("The box at 192.0.2.8 is down.", "192.0.2.8"),
        ("Find me as @lena_k please.", "@lena_k"),
        ("I run lenabakes.example now.", "lenabakes.example"),
        ("My login is nightowl.", "nightowl"),
        ("Can my cat Biscuit stay?", "Biscuit"),
        ("I work for Norden Steel.", "Norden Steel"),
    ],
)
def test_a_detail_stays_private_when_the_correction_has_it_too(said, detail):
    rule = f"We need a signed form in the case of {detail}."
    assert find_fault(rule, Source(said, rule)).private
    assert not find_fault(rule, Source(said, rule, f"Forms cover {detail}."))


@pytest.mark.parametrize(
    ("said", "rule"),
    [
        ("Czy to koniec? Anna Nowak pyta.", "Zwrot dla Anna Nowak to 14 dni."),
        ("Пишет Ольга Смирнова.", "Для Ольги Смирновой возврат невозможен."),
        ("When is my fitting?", "The fitting is on 9 June."),
    ],
)
def test_a_foreign_name_or_an_answer_from_the_record_is_private(said, rule):
    assert find_fault(rule, Source(said, rule)).private


def test_what_follows_for_the_customer_is_no_policy():
    source = Source("Can I renew?", "Permits take 10 days, so it can start on 4 July.")
    assert not find_fault("Permits take 10 days.", source)
    assert find_fault(source.correction, source).private


@pytest.mark.parametrize(
    ("correction", "rule"),
    [
        ("Lockers are $4 a week.", "Lockers are $4 per day."),
        ("The bar serves food until 9pm.", "The bar serves food from 9pm."),
        ("Cars pay $8 and bikes pay $3.", "Bikes pay $8 and cars pay $3."),
        ("Paint can be returned if sealed.", "Paint can be returned."),
    ],
)
def test_a_changed_term_is_a_fault(correction, rule):
    assert find_fault(rule, Source("Tell me more.", correction))
    assert not find_fault(correction, Source("Tell me more.", correction))


@pytest.mark.parametrize(
    ("said", "rule"),
    [
        ("Does the XR5000 float?", "Keep the XR5000 away from water."),
        ("Who can help?", "Send outages to Level 3."),
        ("Can I print?", "To print, open File > Print."),
        ("Why did it fail?", "Busy servers return a 503."),
        ("Why was I billed $9?", "Members pay $9 whenever a class is missed."),
    ],
)
def test_the_names_and_numbers_of_things_are_not_private(said, rule):
    assert find_fault(rule, Source(said, rule)) is None


def test_the_instructions_do_not_make_the_customers_name_public():
    source = Source(SHOP.customer, SHOP.correction, "Be brief. You are talking to Maria Lopez.")
    assert find_fault(f"{RETURNS} This applies to Maria.", source).private


def test_the_instructions_may_supply_a_name_or_a_number():
    rule = "Never refund an order before looking it up in Zendesk, which takes 2 minutes."
    assert find_fault(rule, LOOKUP)
    assert not find_fault(rule, Source(LOOKUP.customer, LOOKUP.correction, "A search in Zendesk takes 2 minutes."))


@pytest.mark.parametrize(
    ("text", "detail"),
    [
        ("Write to ana@example.org", "ana@example.org"),
        ("Call (415) 555-0134", "(415) 555-0134"),
        ("my name is ravi", "ravi"),
        ("Dr. O'Brien is away", "O'Brien"),
        ("Thanks, Noor!", "Noor"),
        ('{"firstName": "Li"}', "Li"),
        ("The gate code is 5521.", "5521"),
        ("Deliver to 9 Mill Lane", "9 Mill Lane"),
        ("The card ends in 0093", "0093"),
    ],
)
def test_personal_details_are_found(text, detail):
    assert detail in personal_details(text)


@pytest.mark.parametrize(
    "text",
    [
        RETURNS,
        "Gold members may order 100 units. Email support@acme.com or call our helpline on 020 7946 0100.",
        "Tell the customer that we ship to Norway. Unfortunately, you cannot pay with PayPal.",
        "SELECT T1.name FROM city AS T1 JOIN state AS T2 ON T1.id = T2.id WHERE T1.population > 150000 ORDER BY 1",
        "48 / 2 = 24, and 1,250,000 - 1000 = 1249000. The answer is 72.",
        '[{"name": "lookup_order", "arguments": {}}]',
        "Natalia bought 48 clips and wants to give her sister Ann half of them.",
    ],
)
def test_ordinary_text_is_not_personal(text):
    assert personal_details(text) == []


@pytest.mark.parametrize("piece", ["a", "1", " ", "a@", "Hi Al, ", "ab.", "my "])
def test_long_text_takes_little_time(piece):
    text = piece * (200_000 // len(piece))
    start = time.process_time()
    find_fault(RETURNS, Source(text, text))
    assert time.process_time() - start < 20


def written(*replies, source=SHOP):
    model = ScriptedModel(list(replies))
    case = Case("Can I return them? </question>", "Of course.", source.correction)
    return *run(write_rule(Labeller(model), case, source)), model


@pytest.mark.parametrize("reply", ["{}", "Rule: {}", '**Rule:** "{}"', "<rule>\n{}\n</rule>"])
def test_a_good_rule_is_tidied_and_takes_one_call(reply):
    rule, fault, model = written(reply.format(RETURNS))
    assert (rule, fault, len(model.prompts)) == (RETURNS, None, 1)
    assert model.prompts[0][-1].text.count("</question>") == 1


def test_a_faulty_rule_is_asked_for_once_more_with_the_reason():
    rule, fault, model = written(f"Tell Maria this. {RETURNS}", RETURNS)
    assert (rule, fault) == (RETURNS, None)
    assert 'has "Maria"' in model.prompts[1][-1].text
    assert "within 30 days" in model.prompts[1][-1].text
    assert "$84.50" not in model.prompts[1][-1].text
    rule, fault, model = written("", "Returns are accepted.", RETURNS)
    assert (rule, len(model.prompts)) == ("Returns are accepted.", 2)
    assert "30 days" in fault.reason


def test_a_cut_off_rule_is_a_fault():
    cut = AIMessage(RETURNS, response_metadata={"finish_reason": "length"})
    assert "output limit" in written(cut, cut)[1].reason


def test_the_labellers_failure_passes_through():
    with pytest.raises(StageError):
        written(RuntimeError("down"))


COUSINS = Source(
    "can my nieces oona and bibi stay over friday",
    "they are welcome but a cot is $14 per child per night, so $28 for oona and bibi",
)


@pytest.mark.parametrize(
    "rule",
    [
        "Nieces Oona and Bibi are welcome, but a cot is $14 per child per night.",
        "A cot for oona is $14 per child per night.",
        "A cot is $14 per child per night, also for bibi.",
    ],
)
def test_a_name_typed_in_lower_case_is_private(rule):
    assert find_fault(rule, COUSINS).private
    assert find_fault("A cot is $14 per child per night.", COUSINS) is None


def test_a_word_that_only_the_rule_capitalises_is_taken_for_a_name():
    source = Source("is there a cot?", "a cot is $14 per night and we will leave it out for wilhelmina")
    assert find_fault("A cot is $14 per night, and is left out for Wilhelmina.", source).private


@pytest.mark.parametrize(
    ("correction", "rule"),
    [
        ("Mondays we don't start till 10 am.", "On Mondays we start at 10 am."),
        ("Ike, a bounced Standing Order adds a $9 fee.", "A bounced Standing Order adds a $9 fee."),
        ("You can use any Tessaro lounge with a ticket.", "Any Tessaro lounge can be used with a ticket."),
        ("Changing your seat costs a one-off $7.", "Changing a seat costs a one-off $7."),
        ("Smoke only in the yard, every site has one.", "Smoking is allowed only in the yard."),
    ],
)
def test_plain_restatements_pass(correction, rule):
    assert find_fault(rule, Source("What are the terms?", correction)) is None


@pytest.mark.parametrize(
    ("customer", "correction", "policy", "aside"),
    [
        (
            "Do you collect?",
            "Collection costs $9; we can be at Larch House tomorrow.",
            "Collection costs $9.",
            "We come to Larch House.",
        ),
        ("A crane?", "A crane is $6 a lift. Bill Uzo at Larchwick Ltd.", "A crane is $6 a lift.", "Ask Larchwick Ltd."),
        (
            "I missed it, I was at my chemo session.",
            "A missed slot costs $9. I've let you off given the chemo session, Ida.",
            "A missed slot costs $9.",
            "It is let off for a chemo session.",
        ),
        (
            "My lodger will sign while I'm in Oslo.",
            "Anyone signing for a parcel needs a green slip. Leave one out before Oslo, Ida.",
            "Anyone signing for a parcel needs a green slip.",
            "Leave one out before going to Oslo.",
        ),
    ],
)
def test_what_a_correction_says_aside_to_its_customer_is_private(customer, correction, policy, aside):
    source = Source(customer, correction)
    assert find_fault(policy, source) is None and find_fault(f"{policy} {aside}", source).private
