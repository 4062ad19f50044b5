// What should we send? The sentences are Python's, so the terminal says the same.
import { data } from "data.js";
import { byId, definitions, fill, html, paragraph, small } from "dom.js";
import * as format from "format.js";
import { nameOf, titleOf } from "names.js";
import { goTo } from "state.js";

export function drawRecommendation({ run, decision, state }) {
  const { recommended, confident, subject, reference, bar } = decision;
  const confidence = confident ? decision.standing(recommended).confidence : bar.unsure.confidence;
  const method = subject === reference ? undefined : subject;
  const isPromise = subject !== recommended;
  const sureness = confident ? "Confident" : "Not confident";
  const said = (id, text) => paragraph({ id }, text);
  const toCode = () => goTo("use", { method: undefined });
  const rows = [
    ["How sure", !isPromise && said("confidence", confidence)],
    ["Gain", method && said("gain", gain(decision, method))],
    ["Needs", method && said("needs", method.needs)],
    ["Still open", said("prospect", prospect(decision))],
    ["Cost", said("cost", bar.cheapest)],
    ["Evidence", said("basis", run.basis)],
  ];
  byId("card").className = confident ? "confident" : "unsure";
  fill(
    byId("card"),
    html(
      "p",
      { class: "eyebrow" },
      html("span", { id: "sureness", class: "badge" }, sureness),
      ` on a link of ${format.link(state)}`,
    ),
    html("h2", { id: "title" }, titleOf(decision)),
    isPromise && [
      said("confidence", confidence),
      html("h3", {}, "Worth a closer look: ", nameOf(method)),
    ],
    method && [said("about", method.about), tiles(decision, method)],
    definitions(rows.filter(([, content]) => content)),
    method?.code && html("button", { class: "primary", onclick: toCode }, "Show the code"),
  );
}

function prospect(decision) {
  if (decision.promising) return decision.standing(decision.promising).prospect;
  const labels = decision.confident ? [] : decision.droppedUndecided().map(({ label }) => label);
  return labels.length ? format.phrase(data.phrases.dropped, { methods: labels.join(", ") }) : "";
}

function tiles(decision, method) {
  const { reference } = decision;
  const { kept } = decision.standing(method);
  const tile = (heading, figure, note) =>
    html("div", {}, small(heading), html("strong", {}, figure), small(note));
  const beside = (heading, measure, unit, ...words) => {
    const [amount, other] = [method, reference].map(measure);
    return tile(
      heading,
      unit(amount),
      `${format.ratio(amount, other, ...words)} (${reference.label}: ${unit(other)})`,
    );
  };
  return html(
    "div",
    { class: "tiles" },
    tile(
      "Quality kept",
      format.percent(kept.mean),
      `between ${format.percent(kept.low)} and ${format.percent(kept.high)}`,
    ),
    beside("First token after", (each) => decision.time(each), format.seconds, "sooner", "later"),
    beside("Sent for each question", (each) => each.bytes, format.bytes, "less", "more"),
  );
}

function gain(decision, method) {
  const time = format.phrase(data.phrases.time, {
    method: method.label,
    time: format.seconds(decision.time(method)),
    baseline: format.seconds(decision.time(decision.reference)),
    reference: decision.run.reference_name,
  });
  return `${time} ${method.traffic} ${payback(decision, method)}`.trim();
}

/** When a method's artefact has paid for itself, if it has one. */
export function payback(decision, method) {
  if (!method.artefact || !decision.standing(method).kept || !decision.reference.is_text) return "";
  const saved = decision.time(decision.reference) - decision.time(method);
  if (saved <= 0 || !decision.isFaster(method, decision.reference)) return data.phrases.no_payback;
  const once = method.artefact.fit_s + (method.artefact.bytes * 8) / decision.given.down;
  const transfers = format.count(Math.ceil(once / saved), "transfer");
  return format.phrase(data.phrases.payback, { saved: format.seconds(saved), transfers });
}
