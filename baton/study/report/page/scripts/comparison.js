// Several runs side by side, for `baton compare`. The rest of the page shows the chosen one.
import { showRun } from "controls.js";
import { data } from "data.js";
import { byId, fill, html, small, table } from "dom.js";
import * as format from "format.js";
import { nameOf, titleOf } from "names.js";
import { decide } from "view.js";

export function drawComparison({ state }) {
  if (!data.comparison) return;
  const decisions = data.runs.map(({ number }) => decide(state, { run: number }));
  const runRow = ({ sender, receiver, questions, shared_questions: shared }, at) => {
    const choose = {
      id: `run-${at}`,
      "aria-pressed": String(at === state.run),
      onclick: () => showRun(at),
    };
    return [
      html("button", choose, data.runs[at].name),
      [receiver, sender !== receiver && small(`sent by ${sender}`)],
      [format.whole(questions), at > 0 && small(`${format.whole(shared)} shared with the first`)],
      titleOf(decisions[at]),
    ];
  };
  const methodRow = ({ method: label, runs }) => [
    nameOf({ label }),
    ...runs.map((entry, at) => (entry ? figures(entry, label, decisions[at]) : small("not tried"))),
  ];
  fill(
    byId("runs"),
    table(["Run", "Receiver", "Questions", "What to send"], data.comparison.runs.map(runRow)),
  );
  fill(
    byId("paired"),
    table(["Method", ...data.runs.map(({ name }) => name)], data.comparison.methods.map(methodRow)),
  );
}

function figures({ score, versus_first: paired }, label, decision) {
  const method = decision.run.methods.find((each) => each.label === label);
  const change = paired?.score_difference;
  const spread = change && format.range(change, format.difference);
  return [
    score && html("b", {}, format.score(score.mean)),
    change && ` ${format.difference(change.mean)}${spread && ` (${spread})`}`,
    small(
      method.trials
        ? `${format.seconds(decision.time(method))}, ${format.bytes(method.bytes)}`
        : "not timed",
    ),
  ];
}
