// Converts the builder's model to a rule. Only the server validates the rule.
import { Problem } from "../lib/api.js";
import { parseNumberOrText, parse } from "../lib/json.js";
import { operatorLabels } from "./labels.js";

const numericKinds = ["integer", "decimal", "float"];
const rangeOperators = ["gt", "gte", "lt", "lte"];

/**
 * Returns the rule, the JSON path of each node by its id, and isIncomplete,
 * which is true if a part was omitted because a required input is empty.
 */
export function writeRule(root, catalog) {
  const context = { catalog, paths: new Map(), isIncomplete: false };
  const rule = root.kind === "group" && root.items.length === 0 ? null : writeSet(root, "$", context);
  return { rule: rule ?? { everybody: true }, paths: context.paths, isIncomplete: context.isIncomplete };
}

function writeSet(node, path, context) {
  const set = writers[node.kind](node, node.negated ? `${path}.not` : path, context);
  if (set === null) return omitIncomplete(context);
  context.paths.set(node.id, path);
  return node.negated ? { not: set } : set;
}

function omitIncomplete(context) {
  context.isIncomplete = true;
  return null;
}

const writers = {
  group(node, path, context) {
    const sets = [];
    for (const item of node.items) {
      const set = writeSet(item, `${path}.${node.operator}[${sets.length}]`, context);
      if (set !== null) sets.push(set);
    }
    return sets.length ? { [node.operator]: sets } : null;
  },
  condition(node, _, context) {
    const where = writeWhere(node.filters, node.source, context);
    return {
      source: node.source, ...writeDuring(node.during, context), ...(Object.keys(where).length && { where }), ...writeHaving(node, context),
    };
  },
  sequence: (node, _, context) => ({
    source: node.source,
    ...writeDuring(node.during, context),
    sequence: node.steps.map((step) => writeWhere(step.filters, node.source, context)),
    ...(node.notFollowedBy && { not_followed_by: writeWhere(node.notFollowedBy.filters, node.source, context) }),
    ...(node.within.amount && { within: formatPeriod(node.within) }),
  }),
  list: (node) => ({ list: node.name }),
  audience: (node) => ({ audience: node.name }),
  json(node) {
    try {
      return node.text.trim() ? parse(node.text) : null;
    } catch (error) {
      throw new Problem("The rule has a mistake in its JSON.", error.message);
    }
  },
};

const formatPeriod = ({ amount, unit }) => `${amount} ${amount === "1" ? unit.slice(0, -1) : unit}`;

function writeDuring({ mode, amount, unit, from, to }, context) {
  if (!mode) return null;
  if (mode === "between") return from || to ? { during: { ...(from && { from }), ...(to && { to }) } } : omitIncomplete(context);
  return amount ? { during: { [mode]: formatPeriod({ amount, unit }) } } : omitIncomplete(context);
}

function writeHaving({ having: { aggregate, column, operator, text, monthly, atLeast }, during }, context) {
  if (!aggregate) return null;
  if (!text) return omitIncomplete(context);
  return {
    having: { [aggregate]: aggregate === "count" ? "*" : column, [operator]: parseNumberOrText(text) },
    ...(monthly && during.mode && { each: "month", ...(atLeast && { at_least: parseNumberOrText(atLeast) }) }),
  };
}

function writeWhere(filters, source, context) {
  const columns = new Map();
  for (const filter of filters) {
    const kind = context.catalog.getColumnKind(source, filter.column);
    const predicate = kind === "keyed" && !filter.key ? omitIncomplete(context) : writePredicate(filter, kind, context);
    if (!predicate) continue;
    const name = kind === "keyed" ? `${filter.column}.${filter.key}` : filter.column;
    const [operator, value] = predicate;
    if (operator in (columns.get(name) ?? {})) {
      throw new Problem(`“${name} ${operatorLabels[filter.operator]}” is there twice.`, "Several values fit in “is one of” or “is none of”.");
    }
    columns.set(name, { ...columns.get(name), [operator]: value });
  }
  return Object.fromEntries([...columns].map(([name, all]) => [name, Object.keys(all).join() === "eq" ? all.eq : all]));
}

function writePredicate({ operator, text }, kind, context) {
  if (operator === "set" || operator === "unset") return ["is_set", operator === "set"];
  if (kind === "boolean") return [operator, text !== "false"];
  const isNumeric = numericKinds.includes(kind) || (kind === "keyed" && rangeOperators.includes(operator));
  const value = isNumeric ? parseNumberOrText : String;
  if (operator !== "in" && operator !== "not_in") return text ? [operator, value(text)] : omitIncomplete(context);
  const values = text.split(",").map((part) => part.trim()).filter(Boolean);
  return values.length ? [operator, values.map((part) => value(part))] : omitIncomplete(context);
}
