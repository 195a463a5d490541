const byId = (id) => document.getElementById(id);
const { rows, baseline } = JSON.parse(byId("excerpt").textContent);
const arms = JSON.parse(byId("figures").textContent).arms.map((arm) => arm.name);
const PAGE = 20;

// `append` makes text nodes of strings, so nothing here is ever read as HTML.
function make(name, className, ...children) {
  const element = Object.assign(document.createElement(name), { className });
  element.append(...children.flat().filter(Boolean));
  return element;
}

function tag(text, tone = text) {
  const element = make("span", "tag", text);
  element.dataset.tone = tone;
  return element;
}

const field = (title, text, ...tags) => text && make("div", "field", make("h4", "", `${title} `, ...tags), make("pre", "", text));
const beside = (...fields) => make("div", "beside", ...fields);
const listed = (title, items, show) => items.length && make("div", "", make("h3", "", title), items.map(show));

const answer = (title, row) =>
  make(
    "div",
    "",
    field(title, row.answer || "(no answer)", tag(row.grade), row.outcome && tag(row.outcome)),
    row.value !== row.answer && field("Read as", row.value),
    field("Error", row.error),
  );

const lesson = (each) =>
  make(
    "div",
    "part lesson",
    each.modes.map((mode) => tag(mode, "")),
    field("Rule", each.rule),
    beside(field("Question", each.question), field("Critique", each.critique)),
    beside(field("Mistake", each.mistake), field("Correction", each.correction)),
  );

const attempt = (each, index) =>
  make(
    "div",
    "part attempt",
    make("b", "", `${index + 1}. ${each.stage} `),
    each.right !== null && tag(each.right ? "right" : "wrong"),
    each.truncated && tag("truncated", "failed"),
    each.check && tag(`check ${each.check}`),
    each.verdict && tag(`verdict: ${each.verdict}`),
    tag(each.outcome),
    beside(field("Answer", each.answer), field("Failed check", each.failure), field("Critique", each.critique)),
  );

const inside = (row) =>
  make(
    "div",
    "inside",
    beside(field("Question", row.question), field("Expected", row.expected)),
    beside(row.before && answer(`Baseline: ${arms[0]}`, row.before), answer(row.arm, row)),
    field("Modes", row.modes.join(", ")),
    field("Warnings", row.warnings.join("\n")),
    listed("Lessons", row.lessons, lesson),
    listed("Attempts", row.attempts, attempt),
  );

function card(row) {
  const title = [row.kinds.map((kind) => tag(kind)), make("span", "asked", row.question), make("small", "", `${row.arm} · #${row.number}`)];
  const summary = make("summary", "", ...title);
  const details = make("details", "card row", summary);
  details.addEventListener("toggle", () => details.append(inside(row)), { once: true });
  return details;
}

const texts = (value) => (typeof value === "string" ? [value] : Object.values(value ?? {}).flatMap(texts));
for (const row of rows) {
  row.before = row.arm === arms[0] ? null : baseline[row.number];
  row.text = texts(row).join("\n").toLowerCase();
}
rows.sort((a, b) => a.number - b.number);

// A menu of the values that the rows have. Returns whether a row has the chosen one.
function menu(id, valuesOf, order = (values) => values.sort()) {
  const values = order([...new Set(rows.flatMap(valuesOf))]);
  const select = byId(id);
  select.append(...values.map((value) => new Option(value)));
  select.addEventListener("change", filter);
  return (row) => select.selectedIndex === 0 || valuesOf(row).includes(values[select.selectedIndex - 1]);
}

const menus = [
  menu("arm", (row) => [row.arm], (names) => arms.filter((name) => names.includes(name))),
  menu("kind", (row) => row.kinds),
  menu("mode", (row) => [...row.modes, ...row.lessons.flatMap((each) => each.modes)]),
];
let matches = [];

function filter() {
  const wanted = byId("search").value.trim().toLowerCase();
  matches = rows.filter((row) => menus.every((allows) => allows(row)) && row.text.includes(wanted));
  byId("matches").textContent = `${matches.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} match`;
  byId("rows").replaceChildren();
  showMore();
}

function showMore() {
  const shown = byId("rows").childElementCount;
  byId("rows").append(...matches.slice(shown, shown + PAGE).map(card));
  byId("more").hidden = shown + PAGE >= matches.length;
}

byId("search").addEventListener("input", filter);
byId("more").addEventListener("click", showMore);
filter();
