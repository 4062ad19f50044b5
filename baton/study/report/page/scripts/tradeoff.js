// Each method's score against its time or its bytes.
import { decadesAround, frame, scoreAxis } from "chart.js";
import { byId, fill, html, svg } from "dom.js";
import * as format from "format.js";
import { Labels } from "labels.js";
import { numbered, statusOf } from "names.js";
import { update } from "state.js";
import { conditions, medianTime } from "timing.js";
import { latest } from "view.js";

const BEST_LINK = { bandwidth: 1e11, up: 0, rtt: 0, keptWarm: true };
const WORST_LINK = { bandwidth: 1e4, up: 0, rtt: 1, keptWarm: true };
const MOST_NAMED = 8;
const latestTimeAxis = latest();

export function connectTradeOff() {
  for (const button of byId("axis").children) button.onclick = () => update({ cost: button.value });
}

export function drawTradeOff(view) {
  const { state, run, decision, compared } = view;
  for (const button of byId("axis").children)
    button.setAttribute("aria-pressed", button.value === state.cost);
  const methods = compared.filter((method) => method.score !== null);
  byId("trade-off").hidden = !methods.length;
  if (!methods.length) return;
  const costOf = (method) => (state.cost === "time" ? decision.time(method) : method.bytes);
  const across =
    state.cost === "time"
      ? timeAxis(view, methods)
      : decadesAround(methods.map(costOf), format.bytes, "sent for each question");
  const upward = scoreAxis(Math.max(...methods.map(({ score }) => score)), run.measure);
  const { chart, area, x, y } = frame(
    byId("scatter"),
    methods.length > 12 ? 460 : 320,
    across,
    upward,
  );
  const points = methods
    .map((method) => ({ method, cost: costOf(method), x: x(costOf(method)), y: y(method.score) }))
    .sort((a, b) => a.cost - b.cost || a.y - b.y);
  const frontier = frontierOf(points);
  const steps = frontier.map(({ x, y }, at) => (at ? `H${x}V${y}` : `M${x},${y}`));
  chart.append(svg("path", { class: "frontier", d: steps.join("") }));
  if (decision.reference?.score) {
    const level = y(decision.reference.score * state.bar);
    chart.append(
      svg("line", { class: "bar", x1: area.left, x2: area.right, y1: level, y2: level }),
    );
  }
  const labels = new Labels({ ...area, top: area.top - 10, right: area.right + 20 });
  const unnamed = label(chart, labels, view, [...new Set([...frontier, ...points])]);
  chart.append(...points.map((point) => mark(decision, point, points, point.cost > across.high)));
  fill(
    byId("scatter"),
    chart,
    html(
      "div",
      { class: "legend" },
      unnamed.map((each) => numbered(each)),
    ),
  );
}

/** It spans every link, so that it stays still while the link's controls move. */
function timeAxis({ state, decision }, methods) {
  return latestTimeAxis([state.run, state.case, state.senderSpeed, state.receiverSpeed], () => {
    const on = (link, { trials }) => medianTime(trials, conditions(state, link));
    const yardstick = decision.reference?.trials ? decision.reference : methods[0];
    const ends = [...methods.map((method) => on(BEST_LINK, method)), 3 * on(WORST_LINK, yardstick)];
    return decadesAround(ends, format.seconds, "time to the first token");
  });
}

/** The hand-offs that no cheaper one is as good as. */
function frontierOf(points) {
  const frontier = [];
  for (const point of points.filter(({ method }) => method.is_hand_off)) {
    if (!frontier.length || point.y < frontier.at(-1).y) frontier.push(point);
  }
  return frontier;
}

/** Name the points that matter most and number the rest. Returns the methods that have no name. */
function label(chart, labels, { decision, chosen }, points) {
  const leading = [chosen, decision.recommended, decision.subject, decision.reference];
  const first = leading.flatMap((method) => points.filter((point) => point.method === method));
  const isCrowded = points.length > MOST_NAMED;
  const unnamed = [];
  points.forEach(({ x, y }) => labels.avoid(x, y, 6));
  for (const point of new Set([...first, ...points])) {
    const { method, x, y } = point;
    const place = (words, reach) =>
      labels.beside(x, y, words, reach, { "data-tip": describe(decision, method) });
    const name = (!isCrowded || first.includes(point)) && place(method.label, 70);
    if (!name) unnamed.push(method);
    chart.append(name || place(String(method.number), 200) || "");
  }
  return unnamed.sort((a, b) => a.number - b.number);
}

function mark(decision, { method, x, y }, points, isOffScale) {
  const covered = points.filter((other) => Math.hypot(other.x - x, other.y - y) < 5);
  const attributes = {
    class: `point ${statusOf(decision, method)[0]}`,
    "data-tip": covered.map((each) => describe(decision, each.method)).join("\n"),
  };
  if (isOffScale) return svg("path", { ...attributes, d: `M${x - 4},${y - 6}l11,6l-11,6z` });
  return svg("circle", { ...attributes, cx: x, cy: y, r: method === decision.recommended ? 7 : 5 });
}

function describe(decision, method) {
  const figures = [
    `${decision.run.measure} ${format.score(method.score)}`,
    `first token after ${format.seconds(decision.time(method))}`,
    `${format.bytes(method.bytes)} a question`,
  ];
  return `${method.label}: ${figures.join(", ")}`;
}
