// Times to the first token. timeline.js is generated from Python's own timeline, by tracing.py.
import { IdleTimeline, WarmTimeline } from "timeline.js";

/** The conditions that the controls stand for, with some changed. An `up` of 0 is as `bandwidth`. */
export function conditions(state, changes = {}) {
  const chosen = { ...state, ...changes };
  const { bandwidth, up, rtt, keptWarm, senderSpeed, receiverSpeed } = chosen;
  return {
    down: bandwidth,
    up: up || bandwidth,
    rtt,
    keptWarm,
    case: chosen.case,
    senderSpeed,
    receiverSpeed,
  };
}

/** A method's time on each document. */
export function firstTokenTimes(trials, given) {
  const Timeline = given.keptWarm ? WarmTimeline : IdleTimeline;
  const { ends, down, bytes, taking, first_token: firstToken } = trials;
  const { ahead, making } = trials.work[given.case];
  const times = new Float64Array(ends.length);
  for (let trial = 0, hop = 0; trial < ends.length; trial++) {
    const timeline = new Timeline(given, ahead[trial]);
    for (; hop < ends[trial]; hop++) {
      if (down[hop]) timeline.sendDown(bytes[hop], making[hop], taking[hop]);
      else timeline.sendUp(bytes[hop], making[hop], taking[hop]);
    }
    times[trial] = timeline.firstToken(firstToken[trial]);
  }
  return times;
}

export function median(values) {
  const sorted = values.toSorted();
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

export const medianTime = (trials, given) => median(firstTokenTimes(trials, given));
