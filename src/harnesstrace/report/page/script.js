"use strict";
// Recorded text only ever becomes text nodes.
const $ = (id) => document.getElementById(id);
const runs = JSON.parse($("data").textContent);
const PAGE = 50;
const TONES = { success: "good", failure: "bad", held: "good", failed: "bad" };
const KIND_TONES = { model: "low", tool: "good", execution: "good", hook: "fair", context: "fair" };
const CONTROLS = /[\u0000-\u0008\u000b-\u001f]/g;
let shown = PAGE;
let onlyFinding = "";

function make(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  const spelled = (text) => String(text).replace(CONTROLS, (c) => "\\x" + c.charCodeAt(0).toString(16).padStart(2, "0"));
  node.append(...children.filter((child) => child != null).map((child) => (child instanceof Node ? child : spelled(child))));
  return node;
}
const points = (score) => (score == null ? "-" : score.toFixed(1));
const labelsOf = (run) => Object.entries(run.labels).map(([name, value]) => `${name}=${value}`).join("  ");

// Marks the words that only one of a finding's first and last sides has.
function diff(sides) {
  const texts = [...sides.querySelectorAll("pre")];
  if (texts.length < 2 || sides.dataset.done) return;
  sides.dataset.done = "yes";
  const pair = [texts[0], texts.at(-1)];
  const [a, b] = pair.map((pre) => pre.textContent.match(/\w+\s*|\W/g) || []);
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--)
    for (let j = b.length - 1; j >= 0; j--)
      common[i][j] = a[i].trim() === b[j].trim() ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
  // A few words in common are chance.
  const related = common[0][0] >= Math.min(12, 0.6 * a.length, 0.6 * b.length);
  pair.forEach((pre) => pre.replaceChildren());
  const add = (pre, tag, word) => (pre.lastChild?.localName === tag ? pre.lastChild : pre.appendChild(make(tag))).append(word);
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    if (related && i < a.length && j < b.length && a[i].trim() === b[j].trim()) {
      add(pair[0], "span", a[i++]);
      add(pair[1], "span", b[j++]);
    } else if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1])) add(pair[0], "del", a[i++]);
    else add(pair[1], "ins", b[j++]);
  }
}

function filter() {
  const words = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const has = (text) => words.every((word) => text.includes(word));
  const fits = (id, value) => !$(id).value || $(id).value === value;
  const findings = [...document.querySelectorAll("#findings .finding")];
  for (const node of findings)
    node.hidden = !(fits("severity", node.dataset.severity) && fits("component", node.dataset.component) && has(node.textContent.toLowerCase()));
  $("no-findings").hidden = !findings.length || findings.some((node) => !node.hidden);
  const textOf = (run) => (run.text ??= [run.id, run.name, labelsOf(run), run.attribution.class, ...run.findings.map((f) => `${f.criterion} ${f.message} ${f.tool ?? ""}`)].join(" ").toLowerCase());
  const chosen = runs.filter(
    (run) => fits("outcome", run.outcome) && fits("result", run.result) && (!onlyFinding || run.findings.some((f) => f.anchor === onlyFinding)) && (!words.length || has(textOf(run))),
  );
  $("run-count").textContent = `${chosen.length.toLocaleString("en")} of ${runs.length.toLocaleString("en")}`;
  $("run-rows").replaceChildren(...chosen.slice(0, shown).map(runRow));
  $("more").hidden = chosen.length <= shown;
  $("clear").hidden = chosen.length === runs.length;
}

function runRow(run) {
  const link = make("a", "step", `${run.name} ${run.id.slice(0, 8)}`);
  link.href = `#run=${encodeURIComponent(run.id)}`;
  const cells = [["", link], ["note", labelsOf(run)], [TONES[run.outcome], run.outcome], [TONES[run.result], points(run.score)], ["", run.attribution.class], ["", run.turns], ["", run.seconds.toFixed(2)]];
  return make("tr", "", ...cells.map(([tone, content]) => make("td", tone, content)));
}

function timeline(run) {
  if (!run.timeline) return make("p", "empty", `Left out to keep this page small. Use: harnesstrace show ${run.id}`);
  const cited = new Set(run.findings.flatMap((finding) => finding.evidence.map((side) => side.span_id)));
  const roles = new Map(run.attribution.chain.map((link) => [link.span_id, link.role]));
  const length = Math.max(0.1, ...run.timeline.map((row) => row[5] + row[6]));
  const box = make("div", "lanes");
  let lastLane = null;
  for (const [id, kind, name, lane, depth, start, duration, status, detail] of [...run.timeline].sort((a, b) => a[3] - b[3])) {
    if (lane !== lastLane) box.append(make("div", "lane", lane ? `Subagent ${lane}` : "Main"));
    lastLane = lane;
    const title = make("span", "", roles.has(id) ? make("span", "role", roles.get(id)) : null, name, status === "ok" ? "" : ` (${status})`);
    title.style.paddingLeft = `${Math.min(depth, 8) * 12}px`;
    const bar = make("span", status === "error" ? "bad" : KIND_TONES[kind]);
    Object.assign(bar.style, { left: `${(99 * start) / length}%`, width: `${(99 * duration) / length}%` });
    const row = make("div", `span${cited.has(id) ? " cited" : ""}${roles.has(id) ? " chain" : ""}`, title, make("span", "track", bar), make("span", "note", detail));
    row.title = `${duration} ms\n${detail}`;
    box.append(row);
  }
  if (run.timeline.length < run.spans - 1) box.append(make("div", "lane", `${run.timeline.length} of ${run.spans} spans; harnesstrace show has all`));
  return box;
}

function findingOf(finding) {
  const grouped = $(finding.anchor + (finding.accepted ? "-accepted" : ""));
  const sides = make("div", "sides", ...finding.evidence.slice(0, 4).map((side) => make("figure", "", make("figcaption", "", make("b", "", side.view), side.line ? `line ${side.line}` : side.span_id), make("pre", "", side.excerpt))));
  diff(sides);
  const summary = make("summary", "", grouped.querySelector(".severity").cloneNode(true), make("span", "what", make("b", "", finding.message.replace(/^./, (first) => first.toUpperCase())), make("code", "", finding.criterion)));
  return Object.assign(make("details", "finding", summary, sides, grouped.querySelector(".fix").cloneNode(true)), { open: true });
}

function openRun(run) {
  const fact = (name, value, tone) => make("span", "note", name, make("b", tone, value));
  const close = Object.assign(make("button", "", "Close"), { onclick: () => $("run").close() });
  const list = (title, lines) => (lines.length ? [make("h3", "", title), make("ul", "notices", ...lines.map((line) => make("li", "", line)))] : []);
  const responses = run.replanning.flatMap((each) => [`${each.event} (${each.scenario}): ${points(each.score)}`, ...each.missed.map((miss) => `missed ${miss.part} ${miss.item}: ${miss.why}`)]);
  $("run").replaceChildren(
    make("div", "title", make("h2", "", `${run.name} `, make("span", "note", run.id)), close),
    make("p", "note", labelsOf(run)),
    make("p", "facts", fact("Task", run.outcome, TONES[run.outcome]), fact("Harness", points(run.score), TONES[run.result]), fact("Coverage", run.coverage == null ? "-" : `${Math.round(100 * run.coverage)}%`), fact("Attribution", run.attribution.class), fact("Spent", run.spent)),
    make("h3", "", "Timeline"),
    timeline(run),
    ...(run.findings.length ? [make("h3", "", "Findings"), ...run.findings.map(findingOf)] : []),
    ...list("Response to delegated work", responses),
    ...list("Not decided", run.unknown.map(([criterion, why]) => `${criterion}: ${why}`)),
  );
  if (!$("run").open) $("run").showModal();
}

function follow() {
  const hash = location.hash.slice(1);
  const run = hash.startsWith("run=") && runs.find((each) => encodeURIComponent(each.id) === hash.slice(4));
  if (run) return openRun(run);
  $("run").close();
  if ($(hash)?.matches("details")) Object.assign($(hash), { open: true, hidden: false }).scrollIntoView();
}

function only(values) {
  for (const id of ["search", "outcome", "result"]) $(id).value = values[id] ?? "";
  onlyFinding = values.finding ?? "";
  shown = PAGE;
  filter();
}

for (const id of ["search", "severity", "component", "outcome", "result"]) $(id).addEventListener("input", () => ((shown = PAGE), filter()));
for (const node of document.querySelectorAll(".count, [data-finding]")) node.addEventListener("click", () => (only(node.dataset), $("runs").scrollIntoView()));
for (const node of document.querySelectorAll(".finding")) node.addEventListener("toggle", () => diff(node.querySelector(".sides")));
$("more").onclick = () => ((shown += 4 * PAGE), filter());
$("clear").onclick = () => only({});
$("theme").onclick = () => {
  const root = document.documentElement.dataset;
  root.theme = (root.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light")) === "dark" ? "light" : "dark";
};
$("run").addEventListener("close", () => !$("run").open && location.hash.startsWith("#run=") && history.pushState(null, "", "#"));
$("run").addEventListener("click", (event) => event.clientX && event.clientX < $("run").getBoundingClientRect().left && $("run").close());
addEventListener("hashchange", follow);
addEventListener("keydown", (event) => {
  if (event.target.matches("input, select") || $("run").open || event.ctrlKey || event.metaKey) return;
  const move = { j: 1, k: -1 }[event.key];
  if (event.key === "/") $("search").focus();
  else if (move) {
    const steps = [...document.querySelectorAll(".step")].filter((node) => node.offsetParent);
    steps[Math.max(0, steps.indexOf(document.activeElement) + move)]?.focus();
  } else return;
  event.preventDefault();
});
document.querySelectorAll(".finding[open] .sides").forEach(diff);
filter();
follow();
