// What a method sent for one question, and whether the gold answer was in it.
import { answersOf } from "data.js";
import { html, paragraph } from "dom.js";
import { marked } from "gold.js";
import { outcomeOf, trialOf } from "reply.js";

const note = (words) => paragraph({ class: "aside" }, words);

export function sentText(run, { document, question, at }, method) {
  const { sent, survived } = outcomeOf(document, method, at);
  const texts = [...trialOf(document, method).sent, ...sent].map((id) => answersOf(run).texts[id]);
  if (texts.includes(undefined))
    return note("This is left out, to keep the page small. The transcript has it.");
  if (!texts.length) return note("Nothing was sent.");
  const box = html("div", { class: "text", tabindex: 0 }, marked(texts.join("\n\n"), question));
  return [
    box,
    method.sends_cache &&
      note("It sends a cache. These are the tokens that at least half of its heads kept."),
    survived &&
      !box.querySelector("mark") &&
      note("The gold answer is in it, in another spelling."),
  ];
}

export function goldSent({ document, at }, method) {
  const { survived } = outcomeOf(document, method, at);
  if (survived === null) return "";
  if (method.sends_cache) return survived ? "kept by most heads" : "not kept whole by most heads";
  return survived ? "in what was sent" : "not sent word for word";
}
