// How a method is named and marked, the same everywhere.
import { html } from "dom.js";

/** Its label, which may break between its steps and before their settings. */
export const nameOf = ({ label }) =>
  html(
    "span",
    { class: "name" },
    label.split(/(?<=\+)|(?=\()/).map((part) => [part, html("wbr", {})]),
  );

/** Its label after its number, by which charts mark it where the label does not fit. */
export const numbered = (method, colour) =>
  html(
    "span",
    { class: "numbered" },
    html("span", { class: colour ? `number filled ${colour}` : "number" }, method.number),
    nameOf(method),
  );

/** How a method stands, as [class, words]. */
export function statusOf(decision, method) {
  const { finding } = decision.standing(method);
  if (method === decision.recommended) return ["recommended", "recommended"];
  if (!method.trials) return ["absent", method.is_dropped ? "dropped" : "left out"];
  if (method === decision.reference) return ["reference", "reference"];
  if (!method.is_hand_off) return ["control", "control"];
  if (finding === "shown") return ["shown", "above the bar"];
  if (finding === "ruled out") return ["ruled-out", "below the bar"];
  return ["undecided", finding ?? "not tested"];
}

export function badge(decision, method) {
  const [kind, words] = statusOf(decision, method);
  return html("span", { class: `badge ${kind}` }, words);
}

/** The recommendation in a few words. */
export const titleOf = (decision) =>
  decision.confident ? decision.recommended.title : decision.bar.unsure.title;
