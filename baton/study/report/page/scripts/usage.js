// How do I use it? And how it was measured, with the command that gives this view in a terminal.
import { byId, definitions, fill, html, offer, paragraph } from "dom.js";
import { update } from "state.js";

export function connectUsage() {
  byId("used").onchange = ({ target }) => update({ method: target.value, page: 0, section: "use" });
}

export function drawUsage({ run, state, decision, chosen, focus }) {
  const method = chosen ?? decision.subject ?? focus;
  const isRecommended = method === decision.recommended;
  offer(
    byId("used"),
    run.methods.map(({ label }) => [label, label]),
    method.label,
  );
  fill(
    byId("usage"),
    paragraph({}, method.about, !isRecommended && "It is not the recommended method here."),
    paragraph({}, method.needs),
    method.code && copyable("code", method.code),
  );
  fill(
    byId("facts"),
    definitions(run.facts),
    html("h4", {}, "The same view in a terminal"),
    copyable("command", command(run, state)),
  );
}

function command(run, state) {
  const options = [
    `--bandwidth ${state.bandwidth}`,
    state.up && `--bandwidth-up ${state.up}`,
    `--rtt ${state.rtt}s`,
    state.keptWarm ? "--kept-warm" : "--no-kept-warm",
    `--case ${state.case}`,
    `--sender-speed ${state.senderSpeed}`,
    `--receiver-speed ${state.receiverSpeed}`,
    `--min-quality ${state.bar}`,
  ];
  return [run.command, ...options.filter(Boolean)].join(" ");
}

function copyable(id, text) {
  const copy = async ({ target }) => {
    await navigator.clipboard.writeText(text);
    target.textContent = "Copied";
  };
  // A page that is served without TLS has no clipboard.
  const button = navigator.clipboard && html("button", { onclick: copy }, "Copy");
  return html("div", { class: "code" }, html("pre", { id, tabindex: 0 }, text), button);
}
