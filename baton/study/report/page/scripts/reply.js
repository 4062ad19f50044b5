// One method's reply to one question, marked by the verdict's own score.
import { html, small } from "dom.js";
import * as format from "format.js";

export const trialOf = (document, method) => document.trials[method.number];

/** A row of answers.py with its fields named, or undefined if the method has not been tried. */
export function outcomeOf(document, method, question) {
  const row = trialOf(document, method)?.rows[question];
  if (!row) return undefined;
  const [answer, error, score, remark, survived, sent, strip] = row;
  return { answer, error, score, remark, survived, sent, strip };
}

export function reply(outcome) {
  if (!outcome) return html("span", { class: "reply" }, small("not tried"));
  const { answer, error, score, remark } = outcome;
  return html(
    "span",
    { class: "reply" },
    error ? html("span", { class: "tick wrong" }, "failed") : tick(score),
    html("span", { class: "said" }, error ?? answer, remark && small(` (${remark})`)),
  );
}

function tick(score) {
  if (score === null) return null;
  if (score === 1) return html("span", { class: "tick right", "aria-label": "right" }, "✓");
  if (score === 0) return html("span", { class: "tick wrong", "aria-label": "wrong" }, "✗");
  return html("span", { class: "tick" }, format.score(score));
}
