from hypothesis import given
from hypothesis import strategies as st

from critgraph.bank.catalogue import Card, View
from critgraph.bank.selection import cover_modes
from critgraph.stages.mode_names import read_modes


def select(records, modes, k):
    view = View(Card(id_, list(carried), None, "active", None, "") for id_, carried in records.items())
    return cover_modes(view.by_modes, modes, k)


def test_the_worked_example():
    records = {"r1": "abc", "r2": "ab", "r3": "dx", "r4": "x"}
    assert select(records, "abcd", 2) == ["r1", "r3"]
    assert select(records, "abcd", 3) == ["r1", "r3", "r2"]
    assert select(records, "abcd", 5) == ["r1", "r3", "r2"]
    assert select(records, "", 5) == []


def test_it_is_one_sorted_pass_and_not_greedy_set_cover():
    assert select({"r1": "abcd", "r2": "abe", "r3": "ef"}, "abcdef", 2) == ["r1", "r2"]


@given(st.lists(st.sets(st.sampled_from("abcd")), max_size=25), st.sets(st.sampled_from("abc")), st.integers(0, 6))
def test_grouping_by_modes_changes_nothing(carried, wanted, k):
    records = {f"r{number:02}": modes for number, modes in enumerate(carried)}
    ranked = sorted((id_ for id_ in records if records[id_] & wanted), key=lambda id_: -len(records[id_] & wanted))
    taken, covered = [], set()
    for id_ in ranked:
        if len(taken) < k and (records[id_] & wanted) - covered:
            taken.append(id_)
            covered |= records[id_]
    taken += [id_ for id_ in ranked if id_ not in taken][: k - len(taken)]
    assert select(records, wanted, k) == taken


def test_modes_are_read_as_models_write_them():
    names = ["unit_error", "error", "Wrong JOIN", "logic_jump"]
    assert read_modes("1. **Unit Error**\n2. wrong-join, unit_error, made_up", names) == ["unit_error", "Wrong JOIN"]
    assert read_modes("None apply.", names) == []
    assert read_modes("a, b, c, d, e, f", "abcdef") == list("abcde")
