// Quantities as people read them, in the same forms as baton/study/units.py.

const threeDigits = (value) => String(Number(value.toPrecision(3)));

export const whole = (value) => Math.round(value).toLocaleString("en-US");
export const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(share * 100)}%`;
export const bar = (share) => `${Number((share * 100).toPrecision(6))}%`;
export const score = (value) => value.toFixed(2);
export const difference = (value) => (value < 0 ? "−" : "+") + score(Math.abs(value));
export const rate = (bitsPerSecond) => scaled(bitsPerSecond, "bit/s");
export const bytes = (size) => scaled(size, "B");
export const tokens = (number) => scaled(number, "").replace(" ", "");
export const speed = (factor) => `${threeDigits(factor)}×`;

export function seconds(duration) {
  if (duration < 0.9995) return `${threeDigits(duration * 1000)} ms`;
  return `${duration < 100 ? threeDigits(duration) : whole(duration)} s`;
}

export function cost(amount) {
  const decimals = amount === 0 || amount >= 1 ? 2 : 2 - Math.floor(Math.log10(amount));
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  return amount.toLocaleString("en-US", digits);
}

/** An interval's ends, or nothing where there were too few documents to give any. */
export const range = ({ low, high }, format) =>
  low === null ? "" : `${format(low)} to ${format(high)}`;

export function link({ bandwidth, up, rtt }) {
  const rates = up ? `${rate(bandwidth)} down, ${rate(up)} up` : rate(bandwidth);
  return `${rates}, ${seconds(rtt)}`;
}

/** How two amounts compare, as in `4.0× sooner`. */
export function ratio(amount, reference, less, more) {
  const factor = Math.max(amount, reference) / Math.min(amount, reference);
  if (!Number.isFinite(factor)) return "";
  if (factor < 1.05) return "about the same";
  const rounded = factor < 10 ? factor.toFixed(1) : whole(factor);
  return `${rounded}× ${amount < reference ? less : more}`;
}

/** One of Python's phrases, with its {fields} filled in. */
export const phrase = (template, fields) =>
  template.replace(/\{(\w+)\}/g, (_, name) => fields[name]);

function scaled(amount, unit) {
  for (const prefix of ["", "k", "M", "G"]) {
    if (amount < 999.5) return `${threeDigits(amount)} ${prefix}${unit}`;
    amount /= 1000;
  }
  return `${threeDigits(amount)} T${unit}`;
}
