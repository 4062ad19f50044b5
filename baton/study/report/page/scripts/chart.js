// The frame that every chart shares: its size, scales and axes.
import { svg } from "dom.js";

const MARGIN = { top: 26, right: 22, bottom: 44 };
const NARROWEST_TICK = { x: 70, y: 24 };

/** A logarithmic axis from one value to another. */
export function logAxis(low, high, format, title) {
  const [first, last] = [Math.log10(low), Math.log10(high)];
  const digits = last - first > 1.5 ? [1] : [1, 3];
  const ticks = [];
  for (let power = Math.floor(first); power <= last + 1e-9; power++) {
    ticks.push(...digits.map((digit) => Number(`${digit}e${power}`)));
  }
  return {
    format,
    title,
    high,
    ticks: ticks.filter((tick) => tick >= low * 0.999 && tick <= high * 1.001),
    share: (value) => (Math.log10(Math.max(value, low)) - first) / (last - first),
  };
}

/** A logarithmic axis of whole decades that holds these values, so it has two ticks or more. */
export function decadesAround(values, format, title) {
  const positive = values.filter((value) => value > 0);
  const powers = positive.length ? positive.map(Math.log10) : [0];
  const low = Math.floor(Math.min(...powers));
  return logAxis(10 ** low, 10 ** Math.max(Math.ceil(Math.max(...powers)), low + 1), format, title);
}

/** An axis of scores, which starts at 0 and ends at 1 or sooner. */
export function scoreAxis(highest, title) {
  const tenths = Math.min(Math.ceil(highest * 10 + 0.5), 10);
  const ticks = Array.from({ length: tenths + 1 }, (_, tenth) => tenth / 10);
  return {
    format: (tick) => tick.toFixed(1),
    title,
    ticks,
    share: (value) => (value * 10) / tenths,
  };
}

/** An empty chart as wide as its container. `x` and `y` place a value within the plot's `area`. */
export function frame(container, height, across, upward) {
  const width = Math.max(container.clientWidth, 200);
  const left = 14 + 6.5 * Math.max(...upward.ticks.map((tick) => upward.format(tick).length));
  const area = {
    top: MARGIN.top,
    left,
    right: width - MARGIN.right,
    bottom: height - MARGIN.bottom,
  };
  const x = (value) => area.left + Math.min(across.share(value), 1) * (area.right - area.left);
  const y = (value) => area.bottom - Math.min(upward.share(value), 1) * (area.bottom - area.top);
  const text = (at, words, anchor) => svg("text", { ...at, "text-anchor": anchor }, words);
  const axes = svg(
    "g",
    { class: "axes" },
    spaced(across.ticks, x, NARROWEST_TICK.x).map((tick) => [
      svg("line", { x1: x(tick), x2: x(tick), y1: area.top, y2: area.bottom + 4 }),
      text(
        { x: Math.min(x(tick), width - 30), y: area.bottom + 18, class: "tick-x" },
        across.format(tick),
        "middle",
      ),
    ]),
    spaced(upward.ticks, y, NARROWEST_TICK.y).map((tick) => [
      svg("line", { x1: area.left - 4, x2: area.right, y1: y(tick), y2: y(tick) }),
      text({ x: area.left - 7, y: y(tick) + 4, class: "tick-y" }, upward.format(tick), "end"),
    ]),
    text({ x: area.right, y: height - 6, class: "title" }, `${across.title} →`, "end"),
    text({ x: 0, y: 12, class: "title" }, `↑ ${upward.title}`, "start"),
  );
  const about = `${upward.title} against ${across.title}`;
  const chart = svg("svg", { width, height, role: "img", "aria-label": about }, axes);
  return { chart, area, x, y };
}

/** Every nth tick, for the least n that leaves room for their labels. */
function spaced(ticks, place, room) {
  const gap = Math.abs(place(ticks.at(-1)) - place(ticks[0])) / (ticks.length - 1);
  const every = Math.min(Math.ceil(room / gap), ticks.length - 1);
  return ticks.filter((_, at) => at % every === 0);
}
