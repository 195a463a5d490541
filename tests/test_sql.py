import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from critgraph import Models, build_bank, create_graph
from critgraph.errors import InputError
from critgraph.tasks.sql import Sql
from critgraph.testing import ScriptedModel

SHOP = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, city TEXT);
CREATE TABLE orders (id INTEGER PRIMARY KEY, buyer TEXT, total REAL, day TEXT,
    status TEXT CHECK (status IN ('paid', 'refunded', 'lost')));
CREATE TABLE products (name TEXT, "unit price" INTEGER);
CREATE VIEW paid AS SELECT buyer, total FROM orders WHERE status = 'paid';
INSERT INTO customers VALUES (1, 'Ann', 'Leeds'), (2, 'Bob', 'York'), (3, 'O''Neil', 'Leeds'), (4, 'Dee', 'Bath');
INSERT INTO orders VALUES (1, 'Ann', 0.1, '2024-01-02', 'paid'), (2, 'Ann', 0.2, '2024-01-03', 'paid'),
    (3, 'Bob', 5, '2024-01-03', 'refunded');
INSERT INTO products VALUES ('kettle', 20), ('toaster', 20), ('mug', 4);
"""
NAMES = "SELECT name FROM customers"
COUNTING = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("sql") / "café #1?mode=rw 100%.sqlite"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(SHOP)
    return path


@pytest.fixture(scope="module")
def sql(path):
    return Sql(path)


@pytest.mark.parametrize(
    "reply",
    [
        "{};",
        "```sql\n{};\n```",
        "```\n{}\n```\nIt lists them.",
        "```sql {}```",
        "```SQLite\n{}; -- done",
        "The query is `{}`.",
        'Run "{}" on it.',
        "You can use {} to list them.",
        "Here it is: {}. That lists them.",
        "{}\n\nThis lists every customer.",
        "{}\nExplanation: it lists them.",
        "**{}**",
        "<sql>{}</sql>",
        '{{"sql": "{}"}}',
        "<think>```sql\nSELECT 1\n```</think>{}",
        "```sql\nSELECT 1\n```\nBetter:\n```sql\n{}\n```\n```\nAnn\n```",
        "```sql\nSELECT 1\n```\nNo, the correct query is: {};",
        "```sql\n{}\n```\nHere `SELECT id FROM orders` would not do.",
        "Select the names from the table:\n{}",
        "```sql\n{}\n```\nIn this answer, `SELECT name FROM c` picks the names",
        "```sql\n{}\n```\nI filter instead of using `SELECT * FROM c`.",
        "```sql {}``` is it.\nIn the final query, `SELECT name FROM c` picks the names",
        "```sql\n{}\n```\nFirst:\n```sql\nSELECT name\n```\nThen:\n```sql\nFROM customers\n```",
        "```sql\n{0} WHERE id = 1\n```\nActually, all are wanted:\n```sql\n{0}\n```",
    ],
)
def test_a_query_is_read(sql, reply):
    assert sql.extract(reply.format(NAMES)) == NAMES


@pytest.mark.parametrize(
    "query",
    [
        "select name\nfrom customers\n\nwhere city = 'a; the b. c'",
        "WITH c AS (\nSELECT 1 AS x\n)\nSELECT x FROM c",
        "SELECT `unit price` FROM `products` -- the price; Ann's\nORDER BY 1",
        "SELECT name FORM customers WHERE id = (SELECT MAX(id) FROM orders)",
        "SELECT 1; DROP TABLE orders",
        "SELECT\n  Name,\nCity as town,\nId\nFROM customers",
    ],
)
def test_a_bare_query_is_kept_whole(sql, query):
    assert sql.extract(query) == query


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "Ann and Bob.",
        "Select the name from the list.",
        "Select one option.",
        "You need a SELECT statement with a FROM clause.",
        "With that in mind, I would select two customers from among those in Leeds.",
        "<think>SELECT 1</think>I cannot tell.",
    ],
)
def test_prose_is_no_query(sql, reply):
    assert sql.extract(reply) is None


BY_PRICE = 'SELECT name FROM products ORDER BY "unit price" DESC'


@pytest.mark.parametrize(
    ("query", "gold", "verdict"),
    [
        (f"{NAMES} ORDER BY name DESC", NAMES, True),
        (NAMES, f"{NAMES} ORDER BY name DESC", False),
        (NAMES, f"SELECT name FROM ({NAMES} ORDER BY name DESC LIMIT 9)", True),
        (NAMES, f"{NAMES} WHERE city != 'order by' /* order by */ GROUP BY name", True),
        (f"{BY_PRICE}, name DESC", BY_PRICE, True),
        (f"{BY_PRICE}, name", BY_PRICE, True),
        ("SELECT name FROM products ORDER BY name", BY_PRICE, False),
        (f"{BY_PRICE}, name DESC LIMIT 1", f"{BY_PRICE} LIMIT 1", None),
        ("SELECT 'Bob'", f"{NAMES} ORDER BY name LIMIT 1", False),
        ("SELECT DISTINCT city FROM customers", "SELECT city FROM customers", False),
        ("SELECT city, name FROM customers", "SELECT name, city FROM customers", True),
        ("SELECT 1, 2 UNION SELECT 2, 1", "SELECT 1, 1 UNION SELECT 2, 2", False),
        ("SELECT name, city FROM customers", NAMES, False),
        ("SELECT SUM(total) FROM paid", "SELECT 0.3", True),
        ("SELECT 5.0", "SELECT 5", True),
        ("SELECT '5'", "SELECT 5", False),
        ("SELECT 9007199254740993", "SELECT 9007199254740992", False),
        ("SELECT value FROM json_each('[7]')", "SELECT 7", True),
        (f"{NAMES} WHERE 0", NAMES, False),
        ("SELECT nme FROM customers", NAMES, False),
        ("No idea.", NAMES, False),
        (NAMES, "SELECT nme FROM customers", None),
        (NAMES, "Ann", None),
    ],
)
def test_grading(sql, query, gold, verdict):
    assert sql.grade(query, gold) is verdict


def test_a_subquery_in_a_walk_through_is_no_answer(sql):
    query = f"SELECT id FROM orders WHERE buyer IN ({NAMES})"
    assert sql.extract(f"```sql\n{query}\n```\nThe inner part:\n```sql\n{NAMES};\n```") == query


def test_repeats_can_be_ignored(path):
    assert Sql(path, ignore_repeats=True).grade("SELECT DISTINCT city FROM customers", "SELECT city FROM customers")


def test_agreement(sql):
    assert sql.same(NAMES, "SELECT c.name FROM customers c") is True
    assert sql.same(NAMES, f"{NAMES} WHERE 0") is False
    assert sql.same("SELECT count(*) FROM orders WHERE 0", "SELECT count(*) FROM customers WHERE 0") is None
    assert sql.same(NAMES, f"{NAMES} ORDER BY name DESC") is None
    for query in [f"{NAMES} WHERE 0", "SELECT MAX(id) FROM orders WHERE 0", "SELECT nme FROM customers"]:
        assert sql.same(query, query) is None


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM orders",
        "WITH x AS (SELECT 1) UPDATE orders SET total = 0 RETURNING id",
        "SELECT 1; DROP TABLE orders",
        "CREATE TEMP TABLE t (x)",
        "ATTACH 'other.sqlite' AS other",
        "VACUUM INTO 'copy.sqlite'",
        "PRAGMA journal_mode = WAL",
        "SELECT load_extension('missing')",
    ],
)
def test_nothing_is_written(sql, path, statement, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before, reply = path.read_bytes(), f"```sql\n{statement}\n```"
    assert sql.check("", reply).startswith("The query failed")
    assert sql.grade(reply, "SELECT 1") is False
    assert path.read_bytes() == before and [*tmp_path.iterdir(), *path.parent.iterdir()] == [path]


def test_limits(path):
    sql = Sql(path, seconds=0.1, max_rows=3)
    endless, huge = f"{COUNTING}SELECT MAX(i) FROM n", "SELECT zeroblob(900000000)"
    assert "over 0.1 s" in sql.check("", endless) and "too big" in sql.check("", huge)
    assert "over 3 rows" in sql.check("", NAMES)
    assert [sql.grade(query, "SELECT 1") for query in (endless, huge, NAMES)] == [None, None, False]
    assert sql.grade(NAMES, NAMES) is None
    assert "too large" in Sql(path).check("", f"{COUNTING}SELECT zeroblob(900000) FROM n")


@pytest.mark.parametrize("piece", ["select ", "SELECT (", "'", "```", "\n", "/*", "with a ", "SELECT '\0\ud800' "])
def test_junk_is_quick(sql, piece):
    started = time.process_time()
    assert sql.grade("SELECT " + piece * (50_000 // len(piece)), NAMES) is False
    assert time.process_time() - started < 2


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("```sql\nSELEC name FROM customers\n```", "syntax error"),
        ("SELECT name FROM customer", "Nearest tables: customers"),
        ("SELECT o.totl FROM orders o", "Nearest columns: orders.total"),
        ("SELECT nme FROM products", "Nearest columns: products.name"),
        ('SELECT "citty" FROM customers', "no such column: citty. Nearest columns: customers.city"),
        ('SELECT name, "unit_price" FROM products', "products.unit price"),
        (f"{NAMES} WHERE city = 'leeds'", "No row has customers.city = 'leeds'. Nearest values: 'Leeds'"),
        (f'{NAMES} WHERE "city" = "Yrok"', "Nearest values: 'York'"),
        (f"{NAMES} WHERE city IN ('York', 'Leds')", "'Leds'. Nearest values: 'Leeds'"),
        (f"{NAMES} WHERE name LIKE '%Niel%'", "Nearest values: 'O''Neil'"),
        (f"{NAMES} WHERE name = 'York'", "customers.name = 'York'"),
        ("SELECT 1 FROM customers c, products p WHERE c.name = 'Ann' AND p.name = 'Ann'", "products.name = 'Ann'"),
        ("SELECT id FROM orders WHERE status != 'Refunded'", "Nearest values: 'refunded'"),
        ("SELECT total FROM paid WHERE buyer = 'ann'", "Nearest values: 'Ann'"),
    ],
)
def test_the_check_names_what_is_near(sql, query, message):
    assert message in sql.check("", query)


@pytest.mark.parametrize(
    "query",
    [
        f"{NAMES} WHERE name = 'O''Neil' OR city = \"York\"",
        f"{NAMES} WHERE city LIKE 'lee%'",
        f"{NAMES} WHERE lower(city) = 'leeds' AND city = 'leeds' COLLATE NOCASE",
        f"{NAMES} WHERE city = 'Le' || 'eds' AND name || city = 'AnnLeeds'",
        f"{NAMES} WHERE city IN ('Leeds', 'leeds', 'Paris') AND name != 'test'",
        "SELECT 1 FROM (SELECT upper(city) AS city FROM customers) WHERE city = 'LEEDS'",
        "SELECT COUNT(*) FROM orders WHERE buyer = 'Dee'",
        "SELECT id FROM orders WHERE day = '2022-01-01T10:00:00' OR day = '2022-01-01 10:00:00Z'",
        "SELECT id FROM orders WHERE status = 'lost' OR day = '2031-01-01' OR total = 99",
        'SELECT strftime("%Y", day), CASE WHEN total > 1 THEN "big" ELSE "small" END AS "size" FROM orders',
    ],
)
def test_the_check_passes_a_sound_query(sql, query):
    assert sql.check("", query) is None


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("teapot", None),
        ("nonkettle", None),
        ("Kettle", "'kettle'"),
        ("ketle", "'kettle'"),
        ("ktl", "'kettle'"),
        ("big mug", "'mug'"),
        ("york", "occurs in customers.city"),
    ],
)
def test_a_value_that_was_asked_for_fails_only_if_another_is_near(sql, name, hint):
    query = f"SELECT count(*) FROM products WHERE name = '{name}'"
    asked, unasked = sql.check(f"How many are called {name}?", query), sql.check("How many?", query)
    assert "No row has" in unasked and "Keep it if" in unasked
    assert hint in asked if hint else asked is None and "Nearest" not in unasked


def test_bad_arguments(path, tmp_path):
    (tmp_path / "notes").write_text("not a database, only some notes")
    (tmp_path / "blank").touch()
    for name, message in [("missing", "no file"), ("notes", "cannot be read"), ("blank", "no tables")]:
        with pytest.raises(InputError, match=message):
            Sql(tmp_path / name)
    assert not (tmp_path / "missing").exists()
    with pytest.raises(InputError, match="positive"):
        Sql(path, seconds=0)
    with pytest.raises(InputError, match="must be a query"):
        Sql(path).read("How many?", 4, {})


def test_any_thread(sql):
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(sql.grade, [NAMES] * 8, [NAMES] * 8))


def test_the_graph_repairs_a_literal(sql):
    model = ScriptedModel(lambda prompt: f"{NAMES} WHERE city = '{'York' if 'York' in str(prompt) else 'york'}'")
    out = create_graph(Models(model), task=sql).invoke({"question": "who is in york?"})
    assert out["value"] == f"{NAMES} WHERE city = 'York'"
    assert "CREATE TABLE customers" in model.texts[0]


def test_a_build(sql, empty):
    weak = ScriptedModel(["SELECT city FROM customers", f"{NAMES} ORDER BY 1", "Ann, I think."])
    models = Models(ScriptedModel("It read the wrong column."))
    report = build_bank(empty, [("Who?", NAMES)], models=models, weak=weak, task=sql, samples=3, progress=False)
    assert (report.wrong, report.right, report.non_attempts) == (1, 1, 1)
    assert [lesson.correction for lesson in empty] == [f"```sql\n{NAMES};\n```"]
