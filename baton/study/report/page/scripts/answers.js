// What does it get wrong? The questions, filtered and searched, with two methods side by side.
import { answersOf } from "data.js";
import { byId, fill, html, offer, small } from "dom.js";
import * as format from "format.js";
import { questionDetails } from "question.js";
import { outcomeOf, reply } from "reply.js";
import { preview, update } from "state.js";
import { latest } from "view.js";

const PAGE_LENGTH = 10;
const isScored = (outcome) => typeof outcome?.score === "number";

/** Each filter's words, and its test of the two methods' outcomes. */
const FILTERS = {
  worse: ["Worse than the other", (a, b) => isScored(a) && isScored(b) && a.score < b.score],
  better: ["Better than the other", (a, b) => isScored(a) && isScored(b) && a.score > b.score],
  wrong: ["Less than full marks", (a) => isScored(a) && a.score < 1],
  failed: ["Failed", (a) => Boolean(a?.error)],
  cut: ["Cut off or unscored", (a) => Boolean(a?.remark)],
  all: ["All questions", () => true],
};
const latestDocuments = latest();

const fromTheTop = (changes) => ({ ...changes, page: 0, open: undefined, section: "mistakes" });
const keyOf = ({ document, at }) => `${document.number}.${at + 1}`;

export function connectAnswers() {
  for (const name of ["method", "versus", "show"]) {
    byId(name).onchange = ({ target }) => update(fromTheTop({ [name]: target.value }));
  }
  byId("document").onchange = ({ target }) =>
    update(fromTheTop({ document: Number(target.value) || undefined }));
  byId("search").oninput = ({ target }) => preview(fromTheTop({ search: target.value }));
  byId("search").onchange = ({ target }) => update({ search: target.value });
}

export function drawAnswers(view) {
  const { state, run, focus, versus } = view;
  const found = search(view);
  const passing = (name) => found.filter(({ outcomes }) => FILTERS[name][1](...outcomes));
  const usual = (!state.search && ["worse", "wrong"].find((name) => passing(name).length)) || "all";
  const filter = Object.hasOwn(FILTERS, state.show) ? state.show : usual;
  const counted = ([name, [words]]) => [name, `${words} (${format.whole(passing(name).length)})`];
  const methods = run.methods.map(({ label }) => [label, label]);
  offer(byId("method"), methods, focus.label);
  offer(byId("versus"), methods, versus.label);
  offer(byId("show"), Object.entries(FILTERS).map(counted), filter);
  latestDocuments(run.number, () => {
    const titles = answersOf(run).documents.map(({ number, title }) => [number, title]);
    offer(byId("document"), [["", "All documents"], ...titles], "");
  });
  byId("document").value = state.document ?? "";
  byId("search").value = state.search;
  byId("ticks").textContent = run.measure;
  drawPage(view, passing(filter));
}

/** The questions of the chosen document that have the words searched for. */
function search({ state, run, focus, versus }) {
  const words = state.search.trim().toLowerCase();
  const found = [];
  for (const document of answersOf(run).documents) {
    if (state.document && document.number !== state.document) continue;
    document.questions.forEach((question, at) => {
      const outcomes = [focus, versus].map((method) => outcomeOf(document, method, at));
      const said = () => [
        document.title,
        question.ask,
        question.answers,
        question.facts,
        outcomes.map((each) => each?.answer),
      ];
      if (!words || said().flat().join("\n").toLowerCase().includes(words)) {
        found.push({ document, question, at, outcomes });
      }
    });
  }
  return found;
}

function drawPage(view, entries) {
  const lastPage = Math.max(Math.ceil(entries.length / PAGE_LENGTH) - 1, 0);
  const page = Math.min(view.state.page, lastPage);
  const first = page * PAGE_LENGTH;
  const shown = entries.slice(first, first + PAGE_LENGTH);
  // A conversation's strips are what its run is for, so they show without a click.
  const open = view.state.open ?? (shown[0]?.document.conversation ? keyOf(shown[0]) : "");
  const turnTo = (other, id, words) => {
    const onclick = () => update({ page: other, open: undefined, section: "mistakes" });
    return html("button", { id, onclick, disabled: other < 0 || other > lastPage }, words);
  };
  const span = `${format.whole(first + 1)} to ${format.whole(first + shown.length)}`;
  fill(
    byId("questions"),
    shown.map((entry) => item(view, entry, keyOf(entry) === open)),
  );
  fill(
    byId("pages"),
    html(
      "span",
      {},
      shown.length
        ? `${span} of ${format.count(entries.length, "question")}`
        : "No question matches.",
    ),
    lastPage > 0 && [turnTo(page - 1, "previous", "Previous"), turnTo(page + 1, "next", "Next")],
  );
  for (const box of byId("questions").querySelectorAll(".text")) {
    box.scrollTop = (box.querySelector("mark")?.offsetTop ?? 0) - box.clientHeight / 3;
  }
}

function item(view, entry, isOpen) {
  const { document, question, outcomes } = entry;
  const gold = question.answers && `Gold: ${question.answers.join(" | ") || "unanswerable"}`;
  const facts = question.facts.length && `Must say: ${question.facts.join("; ")}`;
  const remarks = [document.title, gold, facts, ...question.remarks].filter(Boolean).join(" · ");
  const side = (method, at) => html("span", {}, small(method.label), reply(outcomes[at]));
  const summary = html(
    "button",
    {
      id: `question-${keyOf(entry)}`,
      "aria-expanded": String(isOpen),
      onclick: () =>
        update({ open: isOpen ? "" : keyOf(entry), turn: undefined, section: "mistakes" }),
    },
    html("span", { class: "ask" }, html("b", {}, question.ask), small(remarks)),
    [view.focus, view.versus].map(side),
  );
  return html("div", { class: "question" }, summary, isOpen && questionDetails(view, entry));
}
