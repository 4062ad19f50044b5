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

/** For each thing that a right reply says, the tokens of each place where it is said. */
export function mentionsOf({ pieces }, { answers, facts }) {
  let end = 0;
  const ends = pieces.map((piece) => (end += piece.length));
  const tokensOf = ([from, to]) =>
    [...pieces.keys()].filter(
      (token) => ends[token] > from && ends[token] - pieces[token].length < to,
    );
  const wanted = facts.length ? facts.map((fact) => [fact]) : answers?.length ? [answers] : [];
  return wanted.map((spellings) => goldSpans(pieces.join(""), spellings).map(tokensOf));
}

/** The share of heads that hold these tokens. Nothing is evicted beyond the end of a strip. */
export function shareHeld(strip, tokens) {
  const total = tokens.reduce((sum, token) => sum + Number(strip[token] ?? ALL_HEADS), 0);
  return total / tokens.length / ALL_HEADS;
}

export const heldAs = (share) => (share === 1 ? "kept" : share === 0 ? "evicted" : "partly-kept");

/** What has become of the facts, as [class, words], going by each one's best-kept mention so far. */
export function fateOf(strip, mentions, read) {
  if (!mentions.flat().length) return ["unread", mentions.length ? "not said word for word" : ""];
  const said = mentions
    .map((places) => places.filter((tokens) => tokens.at(-1) < read))
    .filter((places) => places.length);
  if (!said.length) return ["unread", "not said yet"];
  const best = said.map((places) => Math.max(...places.map((tokens) => shareHeld(strip, tokens))));
  const share = best.reduce((sum, each) => sum + each) / best.length;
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
