// Placing labels in a chart so that none covers another, or a mark.
import { svg } from "dom.js";

const HEIGHT = 16;
const PADDING = 3;
const NEAREST = 9;
/** The sides of a point that are tried, as angles: right and left first. */
const SIDES = [0, 180, 270, 90, 315, 45, 225, 135, 295, 65, 245, 115].map(
  (each) => (each * Math.PI) / 180,
);

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `600 12px ${getComputedStyle(document.body).fontFamily}`;

const widthOf = (words) => ruler.measureText(words).width + 2 * PADDING;
const around = (x, y, width, height) => ({
  left: x - width / 2,
  right: x + width / 2,
  top: y - height / 2,
  bottom: y + height / 2,
});
const within = (a, b) =>
  a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom;
export const overlap = (a, b) =>
  a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

export class Labels {
  #taken = [];

  constructor(area) {
    this.area = area;
  }

  /** Keep labels off a mark. */
  avoid(x, y, radius) {
    this.#taken.push(around(x, y, 2 * radius, 2 * radius));
  }

  /** Label a point, at most `reach` from it and with a line to it. Null if there is no room. */
  beside(x, y, words, reach, attributes) {
    const width = widthOf(words);
    for (let distance = NEAREST; distance <= reach; distance += NEAREST) {
      for (const angle of SIDES) {
        const [across, down] = [Math.cos(angle), Math.sin(angle)];
        const [x2, y2] = [x + across * distance, y + down * distance];
        const centre = [
          x2 + (Math.sign(Math.round(across * 10)) * width) / 2,
          y2 + (down * HEIGHT) / 2,
        ];
        const label = this.at([centre], words, attributes);
        label?.prepend(svg("line", { x1: x, y1: y, x2, y2 }));
        if (label) return label;
      }
    }
    return null;
  }

  /** A label at the first of these centres where it is free and `fits`. Null if there is none. */
  at(centres, words, attributes = {}, fits = () => true) {
    const width = widthOf(words);
    for (const [x, y] of centres) {
      const box = around(x, y, width, HEIGHT);
      if (!within(box, this.area) || this.#taken.some((other) => overlap(box, other)) || !fits(box))
        continue;
      this.#taken.push(box);
      return svg(
        "g",
        { class: "label", ...attributes },
        svg("rect", { x: box.left, y: box.top, width, height: HEIGHT, rx: 3 }),
        svg("text", { x, y: y + 4, "text-anchor": "middle" }, words),
      );
    }
    return null;
  }
}
