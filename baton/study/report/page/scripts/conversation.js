// Following a fact through a conversation, turn by turn, in every method's cache.
import { answersOf } from "data.js";
import { fill, html, paragraph, small, table } from "dom.js";
import { numbered } from "names.js";
import { outcomeOf, reply, trialOf } from "reply.js";
import { goldSent, sentText } from "sent.js";
import { update } from "state.js";
import { fateOf, heldAs, mentionsOf, shareHeld, stopsOf, turnsOf } from "turns.js";

const KEY =
  "Each block is a turn (blue for the user, orange for the assistant, green for a tool), as high " +
  "as the share of it that is kept. ◆ marks where the fact is said. A reply can be right after the fact " +
  "is evicted, since later tokens have read it. Below, evicted words are struck out and those " +
  "that only some attention heads keep are dotted.";

export function conversationDetails({ run, state }, entry, tried, pair) {
  const { document, question, at } = entry;
  const { pieces } = document.conversation;
  const turns = turnsOf(document.conversation);
  const mentions = mentionsOf(document.conversation, question);
  const keys = new Set(mentions.flat(2));
  const strips = new Map(tried.map((method) => [method, stripsOf(run, entry, method)]));
  const stops = stopsOf([...strips.values()].flat(), turns, pieces.length);
  const followed = pair.filter((method) => strips.get(method).length);
  const boxes = new Map(
    followed.map((method) => [method, html("div", { class: "text chat", tabindex: 0 })]),
  );
  const [overview, position] = [
    html("div", { class: "overview" }),
    html("output", { for: "turn" }),
  ];

  // It redraws in place, so that the slider keeps the focus and the boxes stay where they were.
  function show({ read, turn }) {
    const isEnd = read === pieces.length;
    const stripOf = (method) =>
      strips.get(method).findLast((each) => isEnd || each.length <= read) ?? "";
    const row = (method) => {
      const answer = reply(outcomeOf(document, method, at));
      if (!strips.get(method).length)
        return [numbered(method), small("no cache to follow"), goldSent(entry, method), answer];
      const [kind, words] = fateOf(stripOf(method), mentions, read);
      return [
        numbered(method),
        blocks(turns, keys, stripOf(method), read),
        html("span", { class: `fate ${kind}` }, words),
        answer,
      ];
    };
    position.textContent = `turn ${turn.number} of ${turns.length} (${turn.speaker})`;
    fill(overview, table(["Method", "Turns kept", "The fact is", "Final reply"], tried.map(row)));
    for (const [method, box] of boxes) {
      fill(
        box,
        turns.map((each) => bubble(each, pieces, keys, stripOf(method), read)),
      );
    }
  }

  const first = stops.find(({ turn }) => turn.number === state.turn) ?? stops.at(-1);
  const slider = html("input", {
    id: "turn",
    type: "range",
    max: stops.length - 1,
    value: stops.indexOf(first),
    disabled: stops.length < 2,
    oninput: ({ target }) => show(stops[target.value]),
    onchange: ({ target }) => update({ turn: stops[target.value].turn.number }),
  });
  show(first);
  const side = (method) =>
    html(
      "div",
      {},
      html("h4", {}, numbered(method)),
      boxes.get(method) ?? sentText(run, entry, method),
    );
  return html(
    "div",
    { class: "details" },
    html("label", { class: "turn" }, html("span", {}, "Read as far as ", position), slider),
    overview,
    paragraph({ class: "aside" }, KEY),
    html("div", { class: "sides" }, pair.map(side)),
  );
}

/** What a method's cache held as it read. An aware method ends with a strip for this question. */
function stripsOf(run, { document, at }, method) {
  const ids = [...trialOf(document, method).strips, outcomeOf(document, method, at).strip];
  return ids.map((id) => answersOf(run).texts[id]).filter(Boolean);
}

function blocks(turns, keys, strip, read) {
  const block = ({ number, speaker, tokens }) => {
    const done = tokens.filter((token) => token < read);
    const percent = done.length && Math.round(shareHeld(strip, done) * 100);
    const tip = `Turn ${number}, ${speaker}: ${done.length ? `${percent}% kept` : "not read yet"}`;
    return html(
      "span",
      { class: done.length ? speaker : "unread", "data-tip": tip },
      html("i", { style: `height: ${percent}%` }),
      tokens.some((token) => keys.has(token)) && html("b", {}, "◆"),
    );
  };
  return html("span", { class: "strip" }, turns.map(block));
}

function bubble({ number, speaker, tokens }, pieces, keys, strip, read) {
  const word = (token) => {
    const kind = token < read ? heldAs(shareHeld(strip, [token])) : "unread";
    return html(keys.has(token) ? "mark" : "span", { class: kind }, pieces[token]);
  };
  return html("p", { class: speaker }, small(`${number}. ${speaker}`), tokens.map(word));
}
