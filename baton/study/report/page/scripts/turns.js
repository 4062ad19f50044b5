// A conversation's tokens as turns, and how much of a fact a cache holds.
import { goldSpans } from "gold.js";

const SPEAKERS = {
  u: "user",
  a: "assistant",
  s: "system",
  t: "tool list",
  c: "tool call",
  r: "tool result",
};
const ALL_HEADS = 9;

/** Each turn's speaker and tokens. The template's own tokens, marked by spaces, lie between. */
export function turnsOf({ speakers }) {
  return [...speakers.matchAll(/(\S)\1*/g)].map((match, at) => ({
    number: at + 1,
    speaker: SPEAKERS[match[1]],
    tokens: Array.from(match[0], (_, offset) => match.index + offset),
  }));
}

/** The tokens of each place where a gold answer is said. */
export function mentionsOf({ pieces }, question) {
  let end = 0;
  const ends = pieces.map((piece) => (end += piece.length));
  const within = ([from, to], token) =>
    ends[token] > from && ends[token] - pieces[token].length < to;
  const tokens = [...pieces.keys()];
  return goldSpans(pieces.join(""), question).map((span) =>
    tokens.filter((token) => within(span, token)),
  );
}

/** The share of heads that hold these tokens. Nothing is evicted beyond the end of a strip. */
export function shareHeld(strip, tokens) {
  const total = tokens.reduce((sum, token) => sum + Number(strip[token] ?? ALL_HEADS), 0);
  return total / tokens.length / ALL_HEADS;
}

export const heldAs = (share) => (share === 1 ? "kept" : share === 0 ? "evicted" : "partly-kept");

/** What has become of the fact, as [class, words], going by its best-kept mention so far. */
export function fateOf(strip, mentions, read) {
  if (!mentions.length) return ["unread", "not said word for word"];
  const said = mentions.filter((tokens) => tokens.at(-1) < read);
  if (!said.length) return ["unread", "not said yet"];
  const share = Math.max(...said.map((tokens) => shareHeld(strip, tokens)));
  const kind = heldAs(share);
  return [kind, kind === "partly-kept" ? `partly kept (${Math.round(share * 100)}%)` : kind];
}

/** The places at which some cache was recorded, one for each turn. The last is the end. */
export function stopsOf(strips, turns, length) {
  const reads = [...strips.map((strip) => Math.min(strip.length, length)), length].sort(
    (a, b) => a - b,
  );
  const stops = reads.map((read) => ({
    read,
    turn: turns.findLast(({ tokens }) => tokens[0] < read) ?? turns[0],
  }));
  return [...new Map(stops.map((stop) => [stop.turn, stop])).values()];
}
