// Draws each section from the state, and again whenever something that it depends on changes.
import { connectAnswers, drawAnswers } from "answers.js";
import { drawComparison } from "comparison.js";
import { connectControls, drawControls } from "controls.js";
import { byId } from "dom.js";
import { drawLinks } from "links.js";
import { drawMethods } from "methods.js";
import { drawRecommendation } from "recommendation.js";
import { preview, state, watch } from "state.js";
import { connectTooltip } from "tooltip.js";
import { connectTradeOff, drawTradeOff } from "tradeoff.js";
import { connectUsage, drawUsage } from "usage.js";
import { CONDITIONS, latest, viewOf } from "view.js";

const SECTIONS = [
  [drawControls, [...CONDITIONS, "visit"]],
  [drawComparison, CONDITIONS],
  [drawRecommendation, CONDITIONS],
  [drawMethods, [...CONDITIONS, "method", "allMethods"]],
  [drawTradeOff, [...CONDITIONS, "method", "cost", "width"]],
  [drawLinks, [...CONDITIONS, "method", "width"]],
  [drawAnswers, ["run", "focus", "versus", "show", "search", "document", "page", "open", "visit"]],
  [drawUsage, [...CONDITIONS, "method"]],
].map(([draw, fields]) => ({ draw, fields, ifChanged: latest() }));

let visit = 0;

function drawPage({ navigated }) {
  if (navigated) visit++;
  const view = viewOf(state);
  const facts = { ...state, visit, focus: view.focus.label, width: byId("main").clientWidth };
  const focused = document.activeElement?.id;
  for (const { draw, fields, ifChanged } of SECTIONS) {
    ifChanged(
      fields.map((name) => facts[name]),
      () => draw(view),
    );
  }
  // What had the focus may have been drawn anew.
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

connectControls();
connectTradeOff();
connectAnswers();
connectUsage();
connectTooltip();
watch(drawPage);
if (state.section) byId(state.section)?.scrollIntoView();
addEventListener("resize", () => preview({}));
