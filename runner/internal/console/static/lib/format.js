// Formats numbers and times for display.

const integerFormat = new Intl.NumberFormat("en");
const percentFormat = new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 1 });
const shortFormat = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const relativeFormat = new Intl.RelativeTimeFormat("en");

export const number = integerFormat.format;
export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 }).format;
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function percent(part, total) {
  if (!total) return "–";
  return part > 0 && part / total < 0.001 ? "<0.1%" : percentFormat.format(part / total);
}

/** Returns part / total as a CSS percentage. */
export const percentLength = (part, total) => `${total ? (100 * part) / total : 0}%`;

const units = [["day", "d", 86400e3], ["hour", "h", 3600e3], ["minute", "min", 60e3], ["second", "s", 1e3]];

export function duration(ms) {
  const [, unit, unitMs] = units.find(([, , unitMs]) => ms >= unitMs) ?? [null, "ms", 1];
  return `${shortFormat.format(ms / unitMs)} ${unit}`;
}

export function relativeTime(time) {
  const ms = Date.now() - Date.parse(time);
  const [unit, , unitMs] = units.find(([, , unitMs]) => ms >= unitMs) ?? [];
  return unit && ms >= 10e3 ? relativeFormat.format(-Math.floor(ms / unitMs), unit) : "just now";
}

export const dateTime = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
