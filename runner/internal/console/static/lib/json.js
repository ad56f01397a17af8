// Lossless JSON. A number that does not round-trip through a float is kept as
// JSON.rawJSON, which JSON.stringify writes verbatim.

export const parse = (text) =>
  JSON.parse(text, (_, value, { source } = {}) => (typeof value === "number" && String(value) !== source ? JSON.rawJSON(source) : value));

/** Parses text if it is a JSON number, and otherwise returns it unchanged. */
export const parseNumberOrText = (text) => (/^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/.test(text.trim()) ? parse(text) : text);

export const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON(value);

/** Returns a string unquoted, and any other value as JSON. */
export const toText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** Reports whether two JSON values are equal, ignoring key order. */
export const isDeepEqual = (a, b) => JSON.stringify(a, sortKeys) === JSON.stringify(b, sortKeys);

const sortKeys = (_, value) => (isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value);

// jsonb orders keys by length. These are displayed first, in this order.
const leadingKeys = ["source", "audience", "during", "where", "sequence", "having", "count", "sum", "avg", "min", "max", "distinct", "from"];
const getKeyRank = (key) => (leadingKeys.includes(key) ? leadingKeys.indexOf(key) : leadingKeys.length);

/** Indented JSON that keeps short parts on one line. */
export function formatJSON(value, indent = "") {
  const isList = Array.isArray(value);
  if (!isList && !isObject(value)) return JSON.stringify(value);
  const inner = `${indent}  `;
  const entries = Object.entries(value).toSorted(([a], [b]) => getKeyRank(a) - getKeyRank(b));
  const parts = entries.map(([key, part]) => (isList ? "" : `${JSON.stringify(key)}: `) + formatJSON(part, inner));
  const [open, close] = isList ? "[]" : "{}";
  const line = parts.join(", ");
  return line.length + indent.length < 72 && !line.includes("\n")
    ? open + line + close
    : `${open}\n${inner}${parts.join(`,\n${inner}`)}\n${indent}${close}`;
}
