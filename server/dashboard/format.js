// Figures as text. Times are UTC, as the ledger's days are.

const ABSENT = "–";

/** @type {(show: (value: number) => string) => (value: number | null | undefined) => string} */
const orAbsent = (show) => (value) => (value === null || value === undefined ? ABSENT : show(value));

/** @type {(value: number, options: Intl.NumberFormatOptions) => string} */
const local = (value, options) => value.toLocaleString("en-US", options);

export const count = orAbsent((value) => local(value, { maximumFractionDigits: Math.abs(value) < 10 ? 2 : 0 }));

export const compact = orAbsent((value) => local(value, { notation: "compact", maximumSignificantDigits: 3 }));

export const score = orAbsent((value) => value.toFixed(3));

/** A small share is never shown as none. */
export const percent = orAbsent((share) => {
  if (share > 0 && share < 0.001) return "<0.1%";
  return local(share, { style: "percent", maximumFractionDigits: Math.abs(share) < 0.1 || share > 0.99 ? 1 : 0 });
});

export const dollars = orAbsent((usd) => {
  const digits = usd === 0 ? 2 : Math.min(9, Math.max(2, 1 - Math.floor(Math.log10(Math.abs(usd)))));
  return local(usd, {
    style: "currency",
    currency: "USD",
    minimumFractionDigits: digits,
    maximumFractionDigits: digits,
  });
});

export const duration = orAbsent((ms) => {
  const [value, unit] = Math.abs(ms) < 1000 ? [ms, "ms"] : [ms / 1000, "s"];
  return `${local(value, { maximumSignificantDigits: 3 })}\u00a0${unit}`;
});

/** @type {(number: number, noun: string) => string} */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @type {(time: string | number | null) => string} */
export const moment = (time) => (time ? new Date(time).toISOString().slice(0, 19).replace("T", " ") : ABSENT);

/** @type {(time: string) => number} */
export const seconds = (time) => Date.parse(time) / 1000;

/** @type {(seconds: number) => string} */
export const iso = (seconds) => new Date(1000 * seconds).toISOString();

/** @type {(value: unknown) => string} */
export const valueText = (value) => (typeof value === "string" && value !== "" ? value : JSON.stringify(value));

/** @type {(time: string | number) => string} */
export const shortDay = (time) =>
  new Date(time).toLocaleDateString("en-US", { month: "short", day: "numeric", timeZone: "UTC" });
