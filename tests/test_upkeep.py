"""Keeping a bank current: the newest truth wins, and every change is recorded and can be undone."""

import json

import pytest

from critgraph import CritBank, learn
from critgraph.bank.files import as_csv_lines
from critgraph.errors import BankError, InputError

WINDOW = "How long is the return window?"


@pytest.fixture
def bank(place, words):
    return CritBank(place, embedder=words())


def in_use(bank, scope=None):
    return [lesson.rule or lesson.correction for lesson in bank.visible(scope=scope)]


def correct(bank, question, wrong, right, earlier=()):
    return learn(bank, [*earlier, ("user", question), ("ai", wrong)], shared=True, correction=right, verbatim=True)


def test_corrected_back_and_forth_the_newest_alone_stands(bank):
    for question, wrong, right in [
        (WINDOW, "60 days.", "30 days."),
        (WINDOW, "30 days.", "60 days."),
        (WINDOW, "60 days.", "30 days."),
        (WINDOW.lower().rstrip("?"), "No returns.", "14 days."),
    ]:
        correct(bank, question, wrong, right)
        assert in_use(bank) == [lesson.correction for lesson in bank.search(WINDOW)] == [right]


def test_a_correction_in_other_words_replaces_each_that_it_contradicts(tmp_path):
    bank = CritBank(tmp_path)
    for question in ("How long do I have to return an item?", "How many days do I have to return an item?"):
        correct(bank, question, "60 days.", "You have 30 days.")
    correct(bank, "What is the deadline for returning an item?", "You have 30 days.", "You have 14 days.")
    assert in_use(bank) == ["You have 14 days."]
    bank.add_rule("Delivery takes two weeks.")
    bank.add_rule("Shipping takes 5 days.")
    assert in_use(bank) == ["You have 14 days.", "Shipping takes 5 days."]


def test_one_question_has_its_own_answer_in_each_setting(tmp_path):
    bank, question = CritBank(tmp_path), "What is the warranty period for the product I bought?"
    settings = {right: [("user", f"I bought a {item}."), ("assistant", "Noted.")] for item, right in WARRANTIES}
    for right, earlier in settings.items():
        correct(bank, question, "90 days", right, earlier)
    assert [[item.correction for item in bank.search(question, earlier=earlier)] for earlier in settings.values()] == [
        ["2 years"],
        ["10 years"],
    ]


WARRANTIES = [("laptop", "2 years"), ("mattress", "10 years")]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("What is 3 + 5?", "9", "8"), ("What is 3 + 4?", "8", "7")),
        (("My card has not come", "lost_card", "card_arrival"), ("My card has gone", "card_arrival", "lost_card")),
    ],
)
def test_a_mistake_that_is_another_questions_answer_retires_nothing(bank, first, second):
    for example in (first, second):
        correct(bank, *example)
    assert len(in_use(bank)) == 2


def test_a_replaced_rule_is_retired_with_the_reason(bank):
    old, other = bank.add_rule("Returns take 30 days."), bank.add_rule("Repairs take 10 days.")
    new = bank.add_rule("Returns take 14 days.")
    assert (new.replaces, bank.get(old.id).status, bank.get(other.id)) == ([old.id], "retired", other)
    assert new.id in bank.get(old.id).reason and bank.stats()["retired"] == 1
    bank.approve(old.id)
    assert in_use(bank) == [old.rule, other.rule]


def test_a_scopes_rule_hides_a_shared_one_for_that_scope_alone(bank):
    shared, foreign = bank.add_rule("Returns take 30 days."), bank.add_rule("Returns take 7 days.", scope="zenith")
    own = bank.add_rule("Returns take 14 days.", scope="acme")
    assert [in_use(bank, scope) for scope in (None, "acme", "zenith")] == [[shared.rule], [own.rule], [foreign.rule]]
    with pytest.raises(InputError, match="neither a shared lesson nor one of this scope"):
        bank.add_rule("Be kind.", scope="acme", replaces=foreign.id)


def test_what_a_passing_rule_replaces_comes_back_when_it_expires(bank):
    usual = bank.add_rule("Returns take 30 days.")
    passing = bank.add_rule("Returns take 60 days.", expires_at="2999-01-31")
    assert in_use(bank) == [passing.rule]
    bank.edit(passing.id, expires_at="2020-01-31")
    assert in_use(bank) == [usual.rule] and bank.search("returns take") == [usual]


def days(number):
    return f"Returns take {number} days."


@pytest.mark.parametrize("middle", [{"scope": "acme"}, {"expires_at": "2999-01-31"}])
def test_a_hidden_rule_stays_away_when_what_hid_it_is_replaced(bank, middle):
    bank.add_rule(days(30), tools=["refund"])
    bank.add_rule(days(60), **middle)
    last = bank.add_rule(days(90), scope=middle.get("scope"))
    assert (in_use(bank, last.scope), last.tools) == ([days(90)], ["refund"])


def test_a_scopes_override_outlasts_changes_to_the_shared_rule(bank):
    for number, scope in [(30, None), (60, "acme"), (45, None), (50, None)]:
        bank.add_rule(days(number), scope=scope)
    assert (in_use(bank), in_use(bank, "acme")) == ([days(50)], [days(60)])


def test_an_edit_that_says_nothing_new_replaces_nothing(bank):
    usual, _ = bank.add_rule(days(30)), bank.add_rule(days(60), expires_at="2999-01-31")
    bank.edit(usual.id, tools=["refund"])
    assert bank.add_rule(days(60)).expires_at.year == 2999 and in_use(bank) == [days(60)]


def test_a_correction_keeps_the_other_lessons_of_its_conversation(bank, caplog):
    messages = [("user", WINDOW), ("ai", "Never.")]
    learn(bank, messages, shared=True, rule="Look the order up.")
    usual = learn(bank, messages, shared=True, rule=days(30), correction="30 days.")
    passing = learn(bank, messages, shared=True, rule=days(60), correction="60 days.", expires_at="2999-01-31")
    assert in_use(bank) == ["Look the order up.", days(60)]
    bank.edit(passing.id, expires_at="2020-01-31")
    assert in_use(bank) == ["Look the order up.", days(30)]
    with pytest.raises(InputError, match="new rule too"):
        bank.edit(usual.id, correction="90 days.")
    bank.remove(usual.id)
    assert passing.id in caplog.messages[-1]


def test_a_rejected_thumbs_down_stays_rejected(bank):
    messages = [("user", WINDOW), ("ai", "Never."), ("user", "Wrong!")]
    bank.retire(learn(bank, messages, shared=True).id)
    assert learn(bank, messages, shared=True).status == "retired"


def test_importing_a_list_of_rules_again_undoes_no_later_work(bank, tmp_path, caplog):
    (file := tmp_path / "rules.csv").write_text(f"rule\n{days(30)}\nBe kind.\nAsk first.\nSign off.\n")
    _, kind, ask, sign = bank.import_file(file)
    bank.add_rule(days(60)), bank.remove(kind.id), bank.retire(ask.id), bank.edit(sign.id, rule="Sign as Acme.")
    assert bank.import_file(file) == [] and in_use(bank) == ["Sign as Acme.", days(60)]
    assert caplog.text.count("was left out") == 4


def test_a_trimmed_export_exposes_no_conversation_and_an_old_one_brings_no_placeholder(bank, tmp_path):
    rows = [
        {"id": "0" * 16, "rule": "Be kind.", "question": "I am Ann.", "mistake": "No."},
        {"id": "1" * 16, "question": "Why?", "mistake": "No.", "critique": "This answer was reported as wrong."},
    ]
    (tmp_path / "in.json").write_text(json.dumps(rows))
    private, old = bank.import_file(tmp_path / "in.json")
    assert (private.verbatim, old.verbatim, old.critique) == (False, True, None)


def test_in_doubt_both_stay_and_a_person_is_shown_both(cli, caplog):
    bank = CritBank("b")
    old, new = bank.add_rule("Sale items can be refunded."), bank.add_rule("Sale items can only be exchanged.")
    assert (len(in_use(bank)), new.conflicts) == (2, [old.id]) and old.id in caplog.text
    for command in (["show", new.id], ["check"]):
        out = cli("bank", *command, "--bank", "b")[1]
        assert old.rule in out and new.rule in out
    cli("bank", "edit", new.id, "--replaces", old.id, "--bank", "b")
    assert (in_use(bank), bank.check()) == ([new.rule], [])


def test_check_lists_conflicts_repeats_and_personal_details(cli, tmp_path):
    rules = ["Returns take 30 days.", "Returns take 14 days.", "Gift wrap costs $3.", "Gift wrap is $3.", "Be kind."]
    rows = [{"rule": rule} for rule in [*rules, "Delivery costs $5."]]
    rows.append({"question": "Where is it?", "correction": "We wrote to ann@example.com."})
    (tmp_path / "in.json").write_text(json.dumps(rows))
    ids = [lesson.id for lesson in CritBank("b").import_file("in.json")]
    found = json.loads(cli("bank", "check", "--bank", "b", "--system-prompt", "Delivery costs $8.", "--json")[1])
    assert {(item["kind"], *sorted(map(ids.index, item["lessons"])), item["detail"]) for item in found} == {
        ("contradicts", 0, 1, ""),
        ("repeats", 2, 3, ""),
        ("system_prompt", 5, "Delivery costs $8."),
        ("personal", 6, "ann@example.com"),
    }


def state(bank):
    return [lesson.model_dump(exclude={"revision"}) for lesson in bank]


def test_every_change_is_recorded_and_can_be_undone_in_turn(bank, tmp_path):
    (tmp_path / "in.csv").write_text("rule,tools\nBe kind.,\nAsk first.,refund\nReturns take 7 days.,\n")
    messages, states = [("user", WINDOW), ("ai", "Never.")], [state(bank)]
    for change in [
        lambda: bank.add_rule("Returns take 30 days.", by="ann"),
        lambda: learn(bank, messages, shared=True, rule="Returns take 14 days.", pending=True, confirmed_by="bo"),
        lambda: bank.approve(list(bank)[1].id, by="cy"),
        lambda: bank.import_file(tmp_path / "in.csv", by="di"),
        lambda: bank.edit(list(bank)[2].id, rule="Be polite.", by="ed"),
        lambda: bank.retire(list(bank)[3].id, by="flo"),
    ]:
        change()
        states.append(state(bank))
    changes = bank.history()
    assert [(change.action, change.by, len(change.lessons)) for change in reversed(changes)] == [
        ("add", "ann", 1),
        ("learn", "bo", 1),
        ("approve", "cy", 2),
        ("import", "di", 4),
        ("edit", "ed", 1),
        ("retire", "flo", 1),
    ]
    assert bank.search("polite")[0].rule == "Be polite."
    with pytest.raises(InputError, match=f"changed afterwards, by change {changes[0].id}"):
        bank.undo(changes[2].id)
    for change, before in zip(changes, reversed(states[:-1]), strict=True):
        bank.undo(change.id)
        assert state(bank) == before
    with pytest.raises(InputError, match="already been undone"):
        bank.undo(changes[-1].id)
    bank.undo()
    assert state(bank) == states[1] and len(bank.search("returns take")) == 1


def test_remove_erases_from_the_history_too(bank):
    kept, secret = bank.add_rule("Be kind."), bank.add_rule("The word is swordfish.")
    bank.edit(secret.id, rule="The word is still swordfish.")
    undone = bank.add_rule("Swordfish is on the menu.")
    bank.undo()
    bank.remove(secret.id, undone.id, by="ann")
    assert "wordfish" not in repr(bank.history()) and list(bank) == [kept] and bank.search("swordfish") == []
    assert [(change.action, change.by) for change in bank.history(secret.id)] == [("remove", "ann")]
    with pytest.raises(InputError, match="cannot be undone"):
        bank.undo()


def exported(bank, file):
    file.write_text("".join(as_csv_lines(bank)), encoding="utf-8")
    return file


@pytest.mark.parametrize("meanwhile", ["changed", "erased"])
def test_an_old_sheet_is_a_conflict_and_changes_nothing(bank, tmp_path, meanwhile):
    first, _ = bank.add_rule("Be kind."), bank.add_rule("Ask first.")
    sheet = exported(bank, tmp_path / "monday.csv")
    sheet.write_text(sheet.read_text(encoding="utf-8").replace("Ask first.", "Ask twice."), encoding="utf-8")
    bank.edit(first.id, rule="Be polite.") if meanwhile == "changed" else bank.remove(first.id)
    before = list(bank)
    with pytest.raises(InputError, match=f"row 2: lesson {first.id} has (been )?{meanwhile}"):
        bank.import_file(sheet)
    assert list(bank) == before


def test_a_sheet_edits_a_rule_in_place_and_no_blank_cell_exposes_a_conversation(bank, tmp_path, words):
    lesson = learn(bank, [("user", "I am Ann."), ("ai", "No.")], scope="acme", rule="Be kind.", pending=True)
    text = exported(bank, sheet := tmp_path / "sheet.csv").read_text(encoding="utf-8")
    for cell in ('"false"', '"acme"', '"pending"'):
        text = text.replace(cell, "")
    sheet.write_text(text.replace("Be kind.", "Be polite."), encoding="utf-8")
    assert bank.import_file(sheet) == [lesson.changed(rule="Be polite.", revision=2)]
    assert CritBank(tmp_path / "other", embedder=words()).import_file(sheet)[0].verbatim is False


def test_a_copied_row_must_not_keep_its_id(bank, tmp_path):
    lesson = bank.add_rule("Be kind.")
    (tmp_path / "in.csv").write_text(f"id,rule\n{lesson.id},Be kind.\n{lesson.id},Ask first.\n")
    with pytest.raises(InputError, match=r"row 3 has the same id as .*row 2"):
        bank.import_file(tmp_path / "in.csv")


def test_a_bank_is_reembedded_and_other_openers_are_told(bank, place, words):
    class Wider(words):
        def embed_query(self, text):
            return [*super().embed_query(text), 0.0]

    lesson = bank.add("red apples", correction="They are kept in the cellar.", rule="Fruit keeps.")
    stale = CritBank(place, embedder=words())
    assert stale.search("apples") == [lesson]
    for embedder in (words(salt="other"), Wider()):
        bank.reembed(embedder)
        for opened in (bank, CritBank(place, embedder=embedder, create=False)):
            assert [opened.search(text) for text in ("apples", "kept in the cellar", "fruit")] == [[lesson]] * 3
        for use in (lambda: stale.search("red"), lambda: stale.add_rule("Be kind.")):
            with pytest.raises(BankError, match="gives different vectors"):
                use()


def test_the_commands(cli):
    def run(*arguments):
        status, out, error = cli("bank", *arguments, "--bank", "b")
        assert status == 0, error
        return out

    id_ = run("add", "--rule", "Be kind.", "--tool", "refund", "--expires-at", "2999-01-01", "--by", "ann").strip()
    run("edit", id_, "--rule", "Be polite.", "--expires-at", "never", "--by", "bo")
    run("retire", id_, "--reason", "Too vague.")
    assert run("list") == f"{id_}  Be polite. (retired)\n"
    history = run("history", id_)
    assert "edit by bo" in history and "rule: Be kind. -> Be polite." in history and "add by ann" in history
    assert "(retire by" in run("undo") and run("list") == f"{id_}  Be polite.\n"
    run("undo", json.loads(run("history", "--json"))[2]["id"])
    [lesson] = json.loads(run("list", "--json"))
    assert (lesson["rule"], lesson["tools"], lesson["expires_at"]) == ("Be kind.", ["refund"], "2999-01-01T00:00:00Z")
