// All that the reader has chosen. It lives in the URL, so Back works and a view can be linked.
import { data } from "data.js";

const between = (least, most) => (text) => {
  const value = text === "" ? NaN : Number(text);
  return value >= least && value <= most ? value : undefined;
};
const index = (text) => (/^\d+$/.test(text) ? Number(text) : undefined);
const oneOf = (values) => (text) => values.find((value) => String(value) === text);

/** How each field is read from the URL. What cannot be read keeps its default. */
const READERS = {
  run: oneOf([...data.runs.keys()]),
  bandwidth: between(1, 1e18),
  up: between(0, 1e18),
  rtt: between(0, 1e6),
  keptWarm: oneOf([true, false]),
  case: oneOf(Object.keys(data.cases)),
  senderSpeed: between(1e-9, 1e9),
  receiverSpeed: between(1e-9, 1e9),
  bar: oneOf(data.bars),
  cost: oneOf(["time", "bytes"]),
  allMethods: oneOf([true]),
  method: String,
  versus: String,
  show: String,
  search: String,
  document: index,
  page: index,
  open: String,
  turn: index,
  section: String,
};

const DEFAULTS = { ...data.conditions, run: 0, cost: "time", search: "", page: 0 };

export let state = fromUrl();
let redraw = () => {};

/** Call `draw` now, and whenever the state changes. It is told if the URL was the cause. */
export function watch(draw) {
  redraw = draw;
  addEventListener("popstate", () => {
    state = fromUrl();
    draw({ navigated: true });
  });
  draw({ navigated: true });
}

/** Show a change without a step in the history, as while a slider is being dragged. */
export function preview(changes) {
  state = { ...state, ...changes };
  redraw({ navigated: false });
}

/** Make a change that Back undoes. */
export function update(changes) {
  preview(changes);
  const changed = Object.entries(state).filter(
    ([name, value]) => value !== undefined && value !== DEFAULTS[name],
  );
  const query = String(new URLSearchParams(changed));
  if (query !== location.hash.slice(1)) history.pushState(null, "", `#${query}`);
}

/** Make a change, and scroll to a section. */
export function goTo(section, changes = {}) {
  update({ ...changes, section });
  document.getElementById(section).scrollIntoView();
}

function fromUrl() {
  const query = new URLSearchParams(location.hash.slice(1));
  const chosen = { ...DEFAULTS };
  for (const [name, read] of Object.entries(READERS)) {
    if (query.has(name)) chosen[name] = read(query.get(name)) ?? chosen[name];
  }
  return chosen;
}
