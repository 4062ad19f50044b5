// A chart of a few methods' lines on logarithmic axes, each ending in its method's number.
import { decadesAround, frame } from "chart.js";
import { html, svg } from "dom.js";
import { numbered } from "names.js";

const RADIUS = 9;

export const legend = (colours) =>
  html(
    "div",
    { class: "legend" },
    [...colours].map(([method, colour]) => numbered(method, colour)),
  );

/** `lines` maps each method to its values at `stops`. `marked` is a value of x to point out. */
export function lineChart(
  container,
  { across, stops, lines, colours, format, title, height, marked },
) {
  const upward = decadesAround([...lines.values()].flat(), format, title);
  const { chart, area, x, y } = frame(container, height, across, upward);
  if (marked)
    chart.append(
      svg("line", { class: "bar", x1: x(marked), x2: x(marked), y1: area.top, y2: area.bottom }),
    );
  // From the bottom up, each number moves clear of the last, and leaves room for those to come.
  const end = { x: area.right + RADIUS + 3, y: Infinity };
  [...lines]
    .sort(([, a], [, b]) => a.at(-1) - b.at(-1))
    .forEach(([method, values], below) => {
      const highest = area.top + (lines.size - 1 - below) * 2 * RADIUS;
      end.y = Math.max(Math.min(y(values.at(-1)), end.y - 2 * RADIUS), highest);
      const points = values.map((value, at) => `${x(stops[at])},${y(value)}`).join(" ");
      chart.append(
        svg(
          "g",
          { class: `line ${colours.get(method)}` },
          svg("polyline", { points }),
          svg("circle", { cx: end.x, cy: end.y, r: RADIUS }),
          svg("text", { x: end.x, y: end.y + 4, "text-anchor": "middle" }, method.number),
        ),
      );
    });
  stops.forEach((stop, at) => {
    const [left, right] = [-1, 1].map((side) => (x(stop) + x(stops[at + side] ?? stop)) / 2);
    const values = [...lines].map(([method, each]) => `${method.label}: ${format(each[at])}`);
    const tip = [`${title} (${across.title}: ${across.format(stop)})`, ...values].join("\n");
    const place = { x: left, width: right - left, y: area.top, height: area.bottom - area.top };
    chart.append(svg("rect", { ...place, class: "slice", "data-tip": tip }));
  });
  return chart;
}
