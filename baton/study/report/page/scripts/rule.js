// The part of the verdict that depends on times: who is faster. It follows speed.py and rule.py,
// which supply every threshold and every finding on quality. A browser test holds it to them.
import { firstTokenTimes, median } from "timing.js";

/** What the rule makes of a run under these conditions, at the bar with this index. */
export class Decision {
  #timed = new Map();

  constructor(run, barIndex, given) {
    Object.assign(this, { run, given, barIndex, bar: run.bars[barIndex] });
    this.reference = run.methods.find((method) => method.label === run.reference);
    this.recommended = this.#fastest(run.methods.filter((method) => this.standing(method).shown));
    const undecided = this.#undecided();
    const reaching = undecided.filter((method) => this.standing(method).contender);
    this.promising = this.#fastest(reaching) ?? bestScoring(undecided);
    const fallsBack = this.recommended === this.reference;
    const settled = () =>
      this.bar.can_settle && !undecided.length && !this.droppedUndecided().length;
    this.confident = Boolean(this.recommended) && (!fallsBack || settled());
    /** The method to tell of: the recommended one or, if that is text, one that reaches the bar. */
    this.subject = fallsBack && reaching.length ? this.promising : this.recommended;
  }

  /** What Python found of a method's quality at this bar. */
  standing(method) {
    return method.standings[this.barIndex];
  }

  /** A method's median time to the first token. */
  time(method) {
    return this.#timing(method).median;
  }

  isFaster(method, other) {
    return winsSignTest(this.#timing(method).times, this.#timing(other).times, this.run.sign_test);
  }

  /** The dropped methods that their own trials do not put out of the running. */
  droppedUndecided() {
    const times = (trials) => firstTokenTimes(trials, this.given);
    return this.run.dropped.filter(
      ({ open, own, reference, sign_test: test }) =>
        open[this.barIndex] && !winsSignTest(times(reference), times(own), test),
    );
  }

  #timing(method) {
    if (!this.#timed.has(method)) {
      const times = firstTokenTimes(method.trials, this.given);
      this.#timed.set(method, { times, median: median(times) });
    }
    return this.#timed.get(method);
  }

  #fastest(methods) {
    if (methods.length < 2) return methods[0];
    const [first, ...others] = methods.toSorted((a, b) => a.tie_order - b.tie_order);
    const eligible = first.is_text
      ? others.filter((method) => this.isFaster(method, first))
      : [first, ...others];
    if (!eligible.length) return first;
    const leader = eligible.reduce((a, b) => (this.time(b) < this.time(a) ? b : a));
    return eligible.find((method) => !this.isFaster(leader, method));
  }

  #undecided() {
    const chosen = this.recommended;
    const mayWin = (method) =>
      chosen === this.reference ? !this.isFaster(chosen, method) : this.isFaster(method, chosen);
    const unsettled = this.run.methods.filter(
      (each) => this.standing(each).finding === "undecided",
    );
    return chosen ? unsettled.filter(mayWin) : [];
  }
}

export const bestScoring = (methods) => methods.toSorted((a, b) => a.rank - b.rank)[0];

function winsSignTest(times, others, { ratio, gap_s: gap, wins }) {
  let won = 0;
  times.forEach((time, at) => (won += others[at] > time * ratio && others[at] > time + gap));
  return won >= wins;
}
