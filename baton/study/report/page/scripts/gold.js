// Finding a question's gold answers and facts in a text, to mark them.
import { html } from "dom.js";

// Scripts that are written without spaces have no edges of words to look for.
const IN_WORD = String.raw`[\p{Script=Latin}\p{Script=Cyrillic}\p{Script=Greek}\d]`;

/** The [start, end] of each place that has a gold answer, in any case and with any spacing. */
export function goldSpans(text, answers) {
  const patterns = answers
    .map((answer) => answer.trim().replace(/^(the|an?)\s+(?=\S)|(?<=\w)\.$/gi, ""))
    .filter(Boolean)
    .sort((a, b) => b.length - a.length)
    .map((answer) => answer.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+"));
  if (!patterns.length) return [];
  const pattern = new RegExp(`(?<!${IN_WORD})(?:${patterns.join("|")})(?!${IN_WORD})`, "giu");
  return [...text.matchAll(pattern)].map((match) => [match.index, match.index + match[0].length]);
}

/** The text as nodes, with its gold answers in <mark>. */
export function marked(text, { answers, facts }) {
  let done = 0;
  const parts = goldSpans(text, [...(answers ?? []), ...facts]).flatMap(([start, end]) => {
    const before = text.slice(done, start);
    done = end;
    return [before, html("mark", {}, text.slice(start, end))];
  });
  return [...parts, text.slice(done)];
}
