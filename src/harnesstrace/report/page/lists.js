// The findings and the table of runs, with their filters, and the keyboard.
const PAGE = 50;
const FIELDS = ["search", "severity", "component", "outcome", "result"];
const RUN_FILTERS = ["search", "outcome", "result", "finding", "harness", "model"];
const SORT_KEYS = { run: (run) => run.prompt ?? run.name, labels: labelsOf };
let shown = PAGE;

const findings = [...document.querySelectorAll("#findings .finding")];
const findingText = new Map(findings.map((node) => [node.id, node.querySelector(".what").textContent]));
const textOf = (run) => (run.text ??= [run.id, run.trace, run.name, run.conversation, run.prompt, run.file, run.words, labelsOf(run), run.attribution, ...run.anchors.map((anchor) => findingText.get(anchor))].join(" ").toLowerCase());

function sorted(chosen, order) {
  const name = order.replace(/^-/, "");
  const key = SORT_KEYS[name] ?? ((run) => run[name] ?? Infinity);
  const sign = order.startsWith("-") ? -1 : 1;
  for (const head of document.querySelectorAll("[data-sort]")) head.parentNode.ariaSort = head.dataset.sort !== name ? null : sign > 0 ? "ascending" : "descending";
  return name ? chosen.sort((a, b) => sign * ((key(a) > key(b)) - (key(a) < key(b)))) : chosen;
}

function filter() {
  const given = state();
  for (const id of FIELDS) if ($(id).value !== (given.get(id) ?? "")) $(id).value = given.get(id) ?? "";
  const words = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const has = (text) => words.every((word) => text.includes(word));
  const fits = (name, value) => !given.has(name) || given.get(name) === value;
  for (const node of findings) node.hidden = !(fits("severity", node.dataset.severity) && fits("component", node.dataset.component) && has(node.textContent.toLowerCase()));
  $("no-findings").hidden = !findings.length || findings.some((node) => !node.hidden);
  const chosen = runs.filter(
    (run) =>
      fits("outcome", run.outcome) && fits("result", run.result) && ["harness", "model"].every((name) => fits(name, run.labels[name] ?? "(none)")) &&
      (!given.has("finding") || run.anchors.includes(given.get("finding"))) && (!words.length || has(textOf(run))),
  );
  $("run-count").textContent = `${chosen.length.toLocaleString("en")} of ${runs.length.toLocaleString("en")}`;
  $("run-rows").replaceChildren(...sorted(chosen, given.get("sort") ?? "").slice(0, shown).map(runRow));
  $("more").hidden = chosen.length <= shown;
  $("clear").hidden = !RUN_FILTERS.some((name) => given.has(name));
}

function runRow(run) {
  const link = Object.assign(make("a", "stop", run.prompt ?? run.name), { href: linkWith({ run: run.id }) });
  const cells = [
    ["", [link, make("span", "note", `${run.name} ${run.id.slice(0, 8)}`)]],
    ["note", labelsOf(run)],
    ["note", run.began.slice(0, 16)],
    [TONES[run.outcome], run.outcome],
    [scoreTone(run), points(run.score)],
    ["", run.attribution],
    ["", run.turns],
    ["", run.seconds.toFixed(2)],
  ];
  return make("tr", "", cells.map(([tone, content]) => make("td", tone, content)));
}

function change(values) {
  history.replaceState(null, "", linkWith(values));
  shown = PAGE;
  filter();
}

function only(values) {
  change(Object.fromEntries(RUN_FILTERS.map((name) => [name, values[name]])));
}

function follow() {
  filter();
  const run = runs.find((each) => each.id === state().get("run"));
  if (run) return openRun(run);
  $("run").close();
  const target = $(location.hash.slice(1));
  if (target?.matches("details")) Object.assign(target, { open: true, hidden: false }).scrollIntoView();
}

for (const id of FIELDS) $(id).addEventListener("input", () => change({ [id]: $(id).value }));
for (const node of document.querySelectorAll("button[data-result], [data-finding], [data-harness]")) node.onclick = () => (only(node.dataset), $("runs").scrollIntoView());
for (const node of document.querySelectorAll("[data-sort]")) node.onclick = () => change({ sort: state().get("sort") === node.dataset.sort ? `-${node.dataset.sort}` : node.dataset.sort });
for (const node of document.querySelectorAll("nav a")) node.onclick = (event) => (event.preventDefault(), $(node.hash.slice(1)).scrollIntoView());
for (const node of document.querySelectorAll("[data-run]")) node.onclick = () => (node.href = linkWith({ run: node.dataset.run }));
$("more").onclick = () => ((shown += 4 * PAGE), filter());
$("clear").onclick = () => only({});
$("theme").onclick = () => {
  const root = document.documentElement.dataset;
  root.theme = (root.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light")) === "dark" ? "light" : "dark";
};
addEventListener("hashchange", follow);
addEventListener("keydown", (event) => {
  if ($("run").open || event.ctrlKey || event.metaKey || event.target.matches("select")) return;
  const inSearch = event.target === $("search");
  const by = inSearch ? { ArrowDown: 1, Enter: 1 }[event.key] : { j: 1, k: -1 }[event.key];
  if (by) moveFocus(document, ".stop", by);
  else if (event.key === "/" && !inSearch) $("search").focus();
  else return;
  event.preventDefault();
});

// A served page takes in new runs, unless one is being read.
async function watch() {
  const version = await fetch("version").then((answer) => answer.text(), () => live);
  if (version !== live && !$("run").open && document.activeElement !== $("search")) return location.reload();
  setTimeout(watch, 2000);
}

if (live) setTimeout(watch, 2000);
follow();
