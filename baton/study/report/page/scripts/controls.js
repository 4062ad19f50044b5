// The one set of controls. They hold no state of their own: each is set from the state.
import { data } from "data.js";
import { byId, fill, html, offer, small } from "dom.js";
import * as format from "format.js";
import { titleOf } from "names.js";
import { goTo, preview, update } from "state.js";

const logarithmic = {
  position: (value) => Math.log10(Math.max(value, 1e-9)),
  value: (position) => Number((10 ** position).toPrecision(2)),
};
const SLIDERS = {
  // As with `--bandwidth`, a new rate holds both ways.
  bandwidth: { ...logarithmic, format: format.rate, also: { up: 0 } },
  rtt: { ...logarithmic, format: format.seconds },
  senderSpeed: { ...logarithmic, format: format.speed },
  receiverSpeed: { ...logarithmic, format: format.speed },
  bar: {
    position: (bar) => data.bars.indexOf(bar),
    value: (at) => data.bars[at],
    format: format.bar,
  },
};

export const matches = (state, fields) =>
  Object.entries(fields).every(([name, value]) => state[name] === value);

/** Another run has other documents, so the place among the answers is forgotten. */
export const showRun = (run) => update({ run, document: undefined, page: 0, open: undefined });

export function connectControls() {
  for (const [name, slider] of Object.entries(SLIDERS)) {
    const changes = () => ({ [name]: slider.value(byId(name).valueAsNumber), ...slider.also });
    byId(name).oninput = () => preview(changes());
    byId(name).onchange = () => update(changes());
  }
  const chip = ({ name, figures }) => html("button", { onclick: () => update(figures) }, name);
  fill(byId("named-links"), data.links.map(chip));
  offer(
    byId("case"),
    Object.keys(data.cases).map((name) => [name, name]),
  );
  offer(
    byId("run"),
    data.runs.map((run) => [run.number, run.name]),
  );
  byId("case").onchange = ({ target }) => update({ case: target.value });
  byId("run").onchange = ({ target }) => showRun(Number(target.value));
  byId("keptWarm").onchange = ({ target }) => update({ keptWarm: target.checked });
  byId("reset").onclick = () => update(data.conditions);
  for (const link of document.querySelectorAll("[data-section]")) {
    link.onclick = () => goTo(link.dataset.section);
  }
  const wide = matchMedia("(min-width: 60rem)");
  wide.onchange = () => (byId("controls").open = wide.matches);
  wide.onchange();
}

export function drawControls({ state, decision }) {
  for (const [name, slider] of Object.entries(SLIDERS)) {
    const words = slider.format(state[name]);
    byId(name).value = slider.position(state[name]);
    byId(name).setAttribute("aria-valuetext", words);
    byId(`${name}-value`).textContent = words;
  }
  if (state.up) byId("bandwidth-value").append(small(` ↑${format.rate(state.up)}`));
  data.links.forEach(({ figures }, at) => {
    byId("named-links").children[at].setAttribute("aria-pressed", matches(state, figures));
  });
  byId("run").value = state.run;
  byId("case").value = state.case;
  byId("case-about").textContent = `That is ${data.cases[state.case]}.`;
  byId("keptWarm").checked = state.keptWarm;
  byId("reset").disabled = matches(state, data.conditions);
  byId("outcome").textContent = titleOf(decision);
  byId("conditions").textContent = `${format.link(state)}, bar ${format.bar(state.bar)}`;
}
