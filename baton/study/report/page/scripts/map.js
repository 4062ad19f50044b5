// The recommendation on a grid of bandwidths and round trips, with the named links marked.
import { frame, logAxis } from "chart.js";
import { data } from "data.js";
import { byId, fill, html, svg } from "dom.js";
import * as format from "format.js";
import { Labels, overlap } from "labels.js";
import { numbered } from "names.js";
import { update } from "state.js";

const [ACROSS_STEP, UPWARD_STEP] = [10 ** (1 / 4), 10 ** (1 / 2)];
const series = (first, step, length) =>
  Array.from({ length }, (_, at) => Number((first * step ** at).toPrecision(2)));
const ROUND_TRIPS = series(1e-4 / UPWARD_STEP, UPWARD_STEP, 10);

export const BANDWIDTHS = series(1e4, ACROSS_STEP, 29);
export const GRID = ROUND_TRIPS.flatMap((rtt, row) =>
  BANDWIDTHS.map((bandwidth, column) => ({ row, column, figures: { bandwidth, up: 0, rtt } })),
);

const axisOver = (values, step, ...naming) =>
  logAxis(values[0] / step ** 0.5, values.at(-1) * step ** 0.5, ...naming);

export function drawMap({ state }, cells, colours) {
  const across = axisOver(BANDWIDTHS, ACROSS_STEP, format.rate, "bandwidth");
  const upward = axisOver(ROUND_TRIPS, UPWARD_STEP, format.seconds, "round trip");
  const { chart, area, x, y } = frame(byId("map"), 380, across, upward);
  const width = (area.right - area.left) / BANDWIDTHS.length;
  const height = (area.bottom - area.top) / ROUND_TRIPS.length;
  const boxes = cells.map((cell) => {
    const [left, top] = [area.left + cell.column * width, area.bottom - (cell.row + 1) * height];
    return { ...cell, left, top, right: left + width, bottom: top + height };
  });
  chart.append(...boxes.filter((box) => box.subject).flatMap((box) => tile(box, colours)));
  const labels = new Labels(area);
  const spots = data.links.map(({ name, figures }) => [x(figures.bandwidth), y(figures.rtt), name]);
  spots.forEach(([left, top]) => labels.avoid(left, top, 8));
  for (const [cx, cy, name] of spots) {
    chart.append(
      labels.beside(cx, cy, name, 60) ?? "",
      svg("circle", { class: "spot", cx, cy, r: 4 }),
    );
  }
  const winners = [...colours.keys()].filter((method) =>
    cells.some((cell) => cell.subject === method),
  );
  chart.append(...winners.map((method) => regionLabel(labels, boxes, method)));
  chart.append(svg("circle", { class: "here", cx: x(state.bandwidth), cy: y(state.rtt), r: 9 }));
  const legend = winners.map((method) => numbered(method, colours.get(method)));
  if (cells.some((cell) => cell.isPromise)) {
    const words = "not yet shown to keep the quality, but the most promising";
    legend.push(
      html("span", { class: "numbered" }, html("span", { class: "number striped" }), words),
    );
  }
  fill(byId("map"), html("div", { class: "legend" }, legend), chart);
}

function tile({ left, top, right, bottom, figures, title, subject, isPromise, time }, colours) {
  const place = { x: left, y: top, width: right - left, height: bottom - top };
  const promise = isPromise ? `\nMost promising: ${subject.label}` : "";
  const attributes = {
    class: `cell ${colours.get(subject)}`,
    "data-tip": `${format.link(figures)}\n${title}${promise}\nFirst token after ${format.seconds(time)}`,
    onclick: () => update(figures),
  };
  const stripes = isPromise ? [svg("rect", { ...place, class: "stripes" })] : [];
  return [svg("rect", { ...place, ...attributes }), ...stripes];
}

/** A method's name where its region has room for that, and otherwise its number. */
function regionLabel(labels, boxes, method) {
  const own = boxes.filter((box) => box.subject === method);
  const centres = own.map(({ left, right, top, bottom }) => [
    (left + right) / 2,
    (top + bottom) / 2,
  ]);
  const middle = [0, 1].map(
    (axis) => centres.reduce((sum, each) => sum + each[axis], 0) / centres.length,
  );
  const distance = ([x, y]) => Math.hypot(x - middle[0], y - middle[1]);
  centres.sort((a, b) => distance(a) - distance(b));
  const isWithin = (label) => !boxes.some((box) => box.subject !== method && overlap(label, box));
  const region = { class: "label region" };
  const name = own.every((box) => box.isPromise) ? `maybe ${method.label}` : method.label;
  return (
    labels.at(centres, name, region, isWithin) ??
    labels.at(centres, String(method.number), region) ??
    ""
  );
}
