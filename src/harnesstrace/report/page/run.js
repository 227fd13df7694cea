// One run, among the other turns of its conversation.
const NEAR_TURNS = 20;

function findingOf(finding, section) {
  const grouped = $(finding.anchor);
  const sides = finding.evidence.slice(0, 4).map((side) => pane(side.view, side.pieces ?? [["kept", side.excerpt]], side.line ? `line ${side.line}` : null));
  const times = make("span", "note", finding.places > 1 ? `${finding.places} times` : "");
  const what = make("span", "what", make("b", "", capital(finding.message)), make("code", "", finding.criterion));
  const jump = make("button", "", "Go to its step");
  const first = () => [...section.querySelectorAll(".row")].find((row) => finding.steps.includes(row.dataset.id));
  jump.onclick = () => openStep(first());
  const at = finding.place ? make("p", "at", make("b", "", "At"), make("code", "", finding.place)) : null;
  const summary = make("summary", "", grouped.querySelector(".severity").cloneNode(true), what, times);
  return make("details", "finding", summary, make("div", "sides", sides), at, grouped.querySelector(".fix").cloneNode(true), first() ? make("p", "", jump) : null);
}

function openStep(step) {
  if (!step) return;
  step.fill();
  step.open = true;
  step.firstChild.focus({ preventScroll: true });
  step.scrollIntoView({ block: "center" });
}

async function detailsOf(run) {
  if (!run.details && live) {
    const answer = await fetch(`run/${encodeURIComponent(run.id)}`).catch(() => null);
    run.details = answer?.ok ? await answer.json() : null;
  }
  return run.details;
}

function withoutSteps(run) {
  const found = run.anchors.map((anchor) => make("li", "", Object.assign(make("a", "", $(anchor).querySelector(".what b").textContent), { href: `#${anchor}` })));
  const why = live ? "This run's steps could not be loaded." : "This run's steps were left out, to keep the file small.";
  return [make("p", "empty", `${why} Use `, make("code", "", `harnesstrace show ${run.id}`), " or ", make("code", "", "harnesstrace view"), "."), make("ul", "notices", found)];
}

async function turnOf(run, number, isChosen) {
  const fact = (key, name, value, tone) => make("span", "note", term(key, name), make("b", tone, value));
  const list = (title, lines) => (lines.length ? make("details", "messages", make("summary", "", `${title} (${lines.length})`), make("ul", "notices", lines.map((line) => make("li", "", line)))) : null);
  const facts = make(
    "p",
    "facts",
    number ? make("h3", "", `Turn ${number}`) : null,
    run.outcome === "unknown" ? null : fact("", "Task", run.outcome, TONES[run.outcome]),
    fact("harness score", "Harness", points(run.score), scoreTone(run)),
    fact("coverage", "Coverage", run.coverage == null ? "-" : `${Math.round(100 * run.coverage)}%`),
    run.outcome === "unknown" ? null : fact("attribution", "Attribution", run.attribution),
    fact("", "Spent", run.spent),
  );
  const section = make("section", `turn${isChosen ? " chosen" : ""}`, facts);
  const details = await detailsOf(run);
  if (!details) return section.append(...withoutSteps(run)), section;
  const steps = section.appendChild(stepsOf(details));
  if (details.unseen) steps.before(make("p", "unseen", `No score. ${capital(details.unseen)}.`));
  steps.before(...details.findings.map((finding, at) => Object.assign(findingOf(finding, section), { open: isChosen && !at })));
  const responses = details.replanning.flatMap((each) => [`${each.event} (${each.scenario}): ${points(each.score)}`, ...each.missed.map((miss) => `missed ${miss.part} ${miss.item}: ${miss.why}`)]);
  section.append(...[list("Response to delegated work", responses), list("Not decided", details.unknown.map(([criterion, why]) => `${criterion}: ${why}`))].filter(Boolean));
  return section;
}

async function openRun(run) {
  const turns = runs.filter((each) => each.thread === run.thread).sort((a, b) => a.start - b.start);
  const at = turns.indexOf(run);
  const near = turns.slice(Math.max(0, at - NEAR_TURNS), at + NEAR_TURNS);
  const sections = await Promise.all(near.map((each) => turnOf(each, turns.length > 1 && turns.indexOf(each) + 1, each === run)));
  if (state().get("run") !== run.id) return;
  const further = (other, text) => (other ? Object.assign(make("a", "", text), { href: linkWith({ run: other.id }) }) : null);
  const close = Object.assign(make("button", "", "Close"), { onclick: () => $("run").close() });
  const title = turns.length > 1 ? `${run.conversation ?? run.name}: ${counted(turns.length, "turn")} ` : `${run.name} `;
  $("run").replaceChildren(
    make("div", "title", make("h2", "", title, make("span", "note", run.id)), close),
    make("p", "note", [run.began, labelsOf(run), run.file].filter(Boolean).join(" · ")),
    make("p", "", further(turns[at - NEAR_TURNS - 1], "Earlier turns")),
    ...sections,
    make("p", "", further(turns[at + NEAR_TURNS], "Later turns")),
    make("footer", "", make("kbd", "", "j"), " ", make("kbd", "", "k"), " move · ", make("kbd", "", "n"), " next finding · ", make("kbd", "", "Enter"), " open · ", make("kbd", "", "Esc"), " close"),
  );
  if (!$("run").open) $("run").showModal();
  if (at > 0) $("run").querySelector(".chosen").scrollIntoView();
}

$("run").addEventListener("close", () => !$("run").open && state().has("run") && history.pushState(null, "", linkWith({ run: "" })));
$("run").addEventListener("click", (event) => event.clientX && event.clientX < $("run").getBoundingClientRect().left && $("run").close());
$("run").addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey) return;
  const by = { j: 1, k: -1 }[event.key];
  if (by) moveFocus($("run"), ".row > summary", by);
  else if (event.key === "n") openStep((moveFocus($("run"), ".marked > summary", 1) ?? $("run").querySelector(".marked > summary"))?.parentNode);
});
