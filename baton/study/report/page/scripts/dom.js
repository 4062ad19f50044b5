// Building the page. A string only ever becomes a text node or an attribute's value, never markup.

export const byId = (id) => document.getElementById(id);

/** The JSON that the page carries under this id. */
export const embedded = (id) => JSON.parse(byId(id).textContent);

/** An HTML element. Attributes that start with `on` are listeners. Empty children are skipped. */
export const html = (tag, attributes, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replace all that is in an element. */
export function fill(element, ...children) {
  element.replaceChildren();
  return build(element, {}, children);
}

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value || value === 0 || value === "") element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

export const small = (...children) => html("small", {}, children);

/** A paragraph of these sentences, or nothing if all are empty. */
export function paragraph(attributes, ...sentences) {
  const text = sentences.filter(Boolean).join(" ");
  return text && html("p", attributes, text);
}

/** A list of terms, from [term, ...description] rows. */
export const definitions = (rows) =>
  html(
    "dl",
    {},
    rows.map(([term, ...said]) => [html("dt", {}, term), html("dd", {}, said)]),
  );

/** Give a <select> its [value, text] options, and choose one. */
export function offer(select, options, chosen) {
  fill(
    select,
    options.map(([value, text]) => html("option", { value }, text)),
  );
  select.value = chosen;
}

/** A table that becomes a list of cards on a phone, where each cell shows its heading. */
export function table(headings, rows) {
  const cell = (content, at) =>
    html("td", { "data-heading": headings[at] }, html("div", {}, content));
  return html(
    "table",
    {},
    html(
      "thead",
      {},
      html(
        "tr",
        {},
        headings.map((each) => html("th", {}, each)),
      ),
    ),
    html(
      "tbody",
      {},
      rows.map((cells) => html("tr", {}, cells.map(cell))),
    ),
  );
}
