// How sure is that? Every method, with the share of the score that it keeps against the bar.
import { byId, definitions, fill, html, paragraph, small, table } from "dom.js";
import * as format from "format.js";
import { badge, numbered, statusOf } from "names.js";
import { payback } from "recommendation.js";
import { goTo, update } from "state.js";

const ORDER = ["recommended", "reference", "shown", "undecided", "ruled-out", "control", "absent"];
const WIDEST_SHARE = 1.25;
const MOST_LISTED = 12;

const place = (share) => `${(Math.min(share, WIDEST_SHARE) / WIDEST_SHARE) * 100}%`;

export function drawMethods(view) {
  const { run, decision, state } = view;
  const group = (method) => ORDER.indexOf(statusOf(decision, method)[0]);
  const time = (method) => (method.trials ? decision.time(method) : 0);
  const ordered = run.methods.toSorted((a, b) => group(a) - group(b) || time(a) - time(b));
  const listed = ordered.filter(
    (method, at) => state.allMethods || at < MOST_LISTED || method === view.chosen,
  );
  const listAll = { id: "all-methods", onclick: () => update({ allMethods: true }) };
  const mark = html("span", { style: `left: ${place(state.bar)}` }, `bar ${format.bar(state.bar)}`);
  const headings = ["Quality kept", run.measure, "First token", "Sent for a question"];
  fill(
    byId("methods"),
    html(
      "div",
      { class: "method-row headings" },
      html("span", {}, "Method"),
      html("span", { class: "scale" }, html("span", {}, "0%"), mark),
      headings.map((each) => html("span", { class: "figure" }, each)),
    ),
    listed.map((method) => entry(view, method, headings)),
    listed.length < ordered.length && html("button", listAll, `Show all ${ordered.length} methods`),
  );
  fill(byId("measures"), allMeasures(ordered));
  fill(
    byId("notes"),
    decision.bar.notes.map((note) => html("li", {}, note)),
  );
}

/** Every measure of every method, such as those of eviction in a conversation, side by side. */
function allMeasures(methods) {
  const meanings = new Map(
    methods.flatMap(({ measures }) => measures.map(([name, , about]) => [name, about])),
  );
  const names = [...meanings.keys()];
  const value = ({ measures }, name) => measures.find((each) => each[0] === name)?.[1];
  const row = (method) => [numbered(method), ...names.map((name) => value(method, name))];
  return [
    html("div", { class: "wide" }, table(["Method", ...names], methods.map(row))),
    definitions([...meanings]),
  ];
}

function entry({ decision, chosen, state }, method, headings) {
  const { kept } = decision.standing(method);
  const figures = [
    kept && [format.percent(kept.mean), small(format.range(kept, format.percent))],
    Number.isFinite(method.score) && format.score(method.score),
    method.trials && format.seconds(decision.time(method)),
    method.trials && format.bytes(method.bytes),
  ];
  const isOpen = method === chosen;
  const row = html(
    "button",
    {
      class: "method-row",
      id: `method-${method.number}`,
      "aria-expanded": String(isOpen),
      onclick: () => update({ method: isOpen ? undefined : method.label, page: 0 }),
    },
    html("span", { class: "who" }, numbered(method), !isOpen && small(method.about)),
    html("span", { class: "finding" }, badge(decision, method), kept && interval(kept, state.bar)),
    figures.map((figure, at) =>
      html("span", { class: "figure", "data-heading": figure && headings[at] }, figure),
    ),
  );
  const [kind] = statusOf(decision, method);
  return html("div", { class: `method ${kind}` }, row, isOpen && details(decision, method));
}

function interval({ mean, low, high }, bar) {
  return html(
    "span",
    { class: "interval" },
    html("i", { class: "bar", style: `left: ${place(bar)}` }),
    html("i", { class: "span", style: `left: ${place(low)}; right: calc(100% - ${place(high)})` }),
    html("i", { class: "mean", style: `left: ${place(mean)}` }),
  );
}

function details(decision, method) {
  const explained = ([name, value, about]) => [
    name,
    html("b", {}, value.replace(/\n(.*)/, " ($1)")),
    " ",
    small(about),
  ];
  const link = (section, words) =>
    html("button", { class: "link", onclick: () => goTo(section) }, words);
  return html(
    "div",
    { class: "details" },
    method.full_label !== method.label && paragraph({ class: "aside" }, method.full_label),
    paragraph({}, method.about, method.origin),
    paragraph({}, method.needs, payback(decision, method)),
    definitions(method.measures.map(explained)),
    html(
      "p",
      { class: "actions" },
      link("mistakes", "See its mistakes"),
      method.code && link("use", "See its code"),
    ),
  );
}
