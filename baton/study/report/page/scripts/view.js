// What the sections share, worked out once for each state.
import { data } from "data.js";
import { Decision, bestScoring } from "rule.js";
import { conditions } from "timing.js";

/** The fields of the state that a decision depends on. */
export const CONDITIONS = ["run", ...Object.keys(data.conditions)];

/** The decision in this state, or with some of its fields changed. */
export function decide(state, changes = {}) {
  const run = data.runs[changes.run ?? state.run];
  return new Decision(run, data.bars.indexOf(state.bar), conditions(state, changes));
}

/** A cache of one value, which is computed again only when it is asked for by another key. */
export function latest() {
  let lastKey, value;
  return (key, compute) => {
    if (JSON.stringify(key) !== lastKey) [lastKey, value] = [JSON.stringify(key), compute()];
    return value;
  };
}

const latestDecision = latest();

export function viewOf(state) {
  const decision = latestDecision(
    CONDITIONS.map((name) => state[name]),
    () => decide(state),
  );
  const { run, subject, reference } = decision;
  const named = (label) => run.methods.find((method) => method.label === label);
  const rivals = run.methods.filter((method) => method !== reference);
  const rival = rivals.find((method) => method === subject) ?? bestScoring(rivals) ?? reference;
  return {
    state,
    run,
    decision,
    compared: run.methods.filter((method) => method.trials),
    chosen: named(state.method),
    /** The method that is looked into, even before the reader chooses one. */
    focus: named(state.method) ?? rival,
    versus: named(state.versus) ?? reference ?? run.methods[0],
  };
}
