// What the methods cost: by bandwidth, by where the time goes, and as more questions are asked.
import { logAxis } from "chart.js";
import { byId, fill, html } from "dom.js";
import * as format from "format.js";
import { legend, lineChart } from "lines.js";
import { BANDWIDTHS } from "map.js";
import { numbered } from "names.js";
import { conditions, medianTime } from "timing.js";

const QUESTIONS = [1, 2, 3, 5, 10, 20, 30, 50, 100];

export function* drawTimeByBandwidth({ state }, colours) {
  const lines = new Map([...colours.keys()].map((method) => [method, []]));
  for (const bandwidth of BANDWIDTHS) {
    const given = conditions(state, { bandwidth, up: 0 });
    for (const [method, times] of lines) yield times.push(medianTime(method.trials, given));
  }
  const chart = lineChart(byId("by-bandwidth"), {
    across: logAxis(BANDWIDTHS[0], BANDWIDTHS.at(-1), format.rate, "bandwidth"),
    stops: BANDWIDTHS,
    lines,
    colours,
    format: format.seconds,
    title: "time to the first token",
    height: 320,
    marked: state.bandwidth,
  });
  fill(byId("by-bandwidth"), legend(colours), chart);
}

export function drawTimeSpent({ state, compared, decision }) {
  // With both machines infinitely fast, only the link's time is left.
  const linkAlone = conditions(state, { senderSpeed: Infinity, receiverSpeed: Infinity });
  const row = (method) => {
    const parts = Object.entries({
      sender: method.sender_s[state.case] / state.senderSpeed,
      link: medianTime(method.trials, linkAlone),
      receiver: method.receiver_s / state.receiverSpeed,
    });
    const total = parts.reduce((sum, [, seconds]) => sum + seconds, 0);
    const segment = ([part, seconds]) =>
      html(
        "span",
        { class: `on-${part}`, style: `width: ${(seconds / total) * 100}%` },
        seconds > total / 5 && format.seconds(seconds),
      );
    const tip = parts.map(([part, seconds]) => `${part}: ${format.seconds(seconds)}`).join("\n");
    const stack = html(
      "span",
      { class: "stack", "data-tip": `${method.label}\n${tip}` },
      parts.map(segment),
    );
    const time = html("span", { class: "figure" }, format.seconds(decision.time(method)));
    return html("div", { class: "spent-row" }, numbered(method), stack, time);
  };
  fill(byId("spent"), compared.toSorted((a, b) => decision.time(a) - decision.time(b)).map(row));
}

export function drawQuestionCosts({ state, run, decision }, colours) {
  const later = conditions(state, { case: "prepared" });
  const time = (method) => [decision.time(method), medianTime(method.later_trials, later)];
  const money = run.has_prices
    ? [
        "money, for 1,000 documents",
        format.cost,
        (method) => method.by_question.cost.map((each) => each * 1000),
      ]
    : ["tokens in the receiver's prompts", format.tokens, (method) => method.by_question.tokens];
  const panels = [
    ["time waiting for first tokens", format.seconds, time],
    ["bytes sent", format.bytes, (method) => method.by_question.bytes],
    money,
  ];
  const containers = panels.map(() => html("div", {}));
  fill(byId("by-questions"), legend(colours), html("div", { class: "panels" }, containers));
  byId("no-prices").hidden = run.has_prices;
  panels.forEach(([title, unit, costs], at) => {
    const totals = ([first, next]) => QUESTIONS.map((asked) => first + (asked - 1) * next);
    const lines = new Map([...colours.keys()].map((method) => [method, totals(costs(method))]));
    const across = logAxis(1, QUESTIONS.at(-1), String, "questions");
    const chart = { across, stops: QUESTIONS, lines, colours, format: unit, title, height: 260 };
    containers[at].append(lineChart(containers[at], chart));
  });
}
