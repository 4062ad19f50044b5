// One question in full: what the two methods sent, and what every method answered.
import { conversationDetails } from "conversation.js";
import { data } from "data.js";
import { html, table } from "dom.js";
import { numbered } from "names.js";
import { outcomeOf, reply, trialOf } from "reply.js";
import { goldSent, sentText } from "sent.js";

export function questionDetails(view, entry) {
  const { document, at } = entry;
  const tried = view.run.methods.filter((method) => trialOf(document, method));
  const pair = [...new Set([view.focus, view.versus])].filter((method) => tried.includes(method));
  if (document.conversation) return conversationDetails(view, entry, tried, pair);
  const row = (method) => [
    numbered(method),
    reply(outcomeOf(document, method, at)),
    goldSent(entry, method),
  ];
  const sent = (method) => [
    html("h4", {}, "Sent by ", numbered(method)),
    sentText(view.run, entry, method),
  ];
  return html(
    "div",
    { class: "details" },
    data.has_text && pair.map(sent),
    html("h4", {}, "Every method's answer"),
    table(["Method", "Answer", "Gold answer"], tried.map(row)),
  );
}
