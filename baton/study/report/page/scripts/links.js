// What if our link differs? The recommendation on each named link, and on every other.
import { inBackground } from "background.js";
import { matches } from "controls.js";
import { drawQuestionCosts, drawTimeByBandwidth, drawTimeSpent } from "costs.js";
import { data } from "data.js";
import { byId, fill, html, small, table } from "dom.js";
import * as format from "format.js";
import { GRID, drawMap } from "map.js";
import { nameOf, titleOf } from "names.js";
import { update } from "state.js";
import { CONDITIONS, decide, latest } from "view.js";

/** Okabe and Ito's, which colour-blind readers can tell apart. */
const COLOURS = ["blue", "orange", "green", "purple", "sky", "vermilion", "yellow"];
const LINK_FIELDS = ["bandwidth", "up", "rtt"];
const latestSweep = latest();

export function drawLinks(view) {
  byId("links").hidden = !view.compared.length;
  if (view.compared.length) inBackground(byId("links"), draw(view));
}

function* draw(view) {
  const { state, decision, focus } = view;
  // The sweep is the same on any link, so it goes on from where it was while a slider moves.
  const key = CONDITIONS.filter((name) => !LINK_FIELDS.includes(name)).map((name) => state[name]);
  const { named, cells } = latestSweep(key, () => ({ named: [], cells: [] }));
  const outcomeOn = (place) => ({ ...place, ...outcome(decide(state, place.figures)) });
  for (const link of data.links.slice(named.length)) yield named.push(outcomeOn(link));
  fill(
    byId("by-link"),
    table(
      ["Link", "What to send", "First token"],
      named.map((each, at) => linkRow(view, each, at)),
    ),
  );
  drawTimeSpent(view);
  for (const cell of GRID.slice(cells.length)) yield cells.push(outcomeOn(cell));
  const drawn = new Set([
    decision.reference,
    ...cells.map((cell) => cell.subject),
    decision.subject,
    focus,
  ]);
  const colours = coloursOf(
    [...drawn].filter((method) => method?.trials),
    decision.reference,
  );
  drawMap(view, cells, colours);
  yield* drawTimeByBandwidth(view, colours);
  drawQuestionCosts(view, colours);
}

function outcome(decision) {
  const { recommended, subject, reference } = decision;
  const [time, baseline] = [subject, reference].map((each) => subject && decision.time(each));
  return { title: titleOf(decision), subject, isPromise: subject !== recommended, time, baseline };
}

function coloursOf(methods, reference) {
  const others = methods.filter((method) => method !== reference);
  const colour = (method) =>
    method === reference ? "grey" : COLOURS[others.indexOf(method) % COLOURS.length];
  return new Map(methods.map((method) => [method, colour(method)]));
}

function linkRow(
  { state, decision },
  { name, figures, title, subject, isPromise, time, baseline },
  at,
) {
  const { reference } = decision;
  const choose = {
    id: `link-${at}`,
    "aria-pressed": String(matches(state, figures)),
    onclick: () => update(figures),
  };
  const link = [html("button", choose, name), small(format.link(figures))];
  if (isPromise) {
    const hope = small(`${format.seconds(time)} with that method`);
    return [
      link,
      [title, small("Most promising: ", nameOf(subject))],
      [format.seconds(baseline), hope],
    ];
  }
  if (!subject || subject === reference) return [link, title, subject && format.seconds(time)];
  const gain = `${format.ratio(time, baseline, "sooner", "later")} (${reference.label}: ${format.seconds(baseline)})`;
  return [link, title, [format.seconds(time), small(gain)]];
}
