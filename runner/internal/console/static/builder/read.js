// Converts a rule to the builder's model.
import { isObject, formatJSON, isDeepEqual, toText } from "../lib/json.js";
import * as model from "./model.js";
import { aggregateLabels, comparisonLabels, operatorLabels } from "./labels.js";
import { writeRule } from "./write.js";

/** Returns a group that is equivalent to the rule. */
export function readRule(rule, catalog) {
  if (isDeepEqual(rule, { everybody: true })) return model.newGroup();
  const root = readSet(rule, catalog);
  return root.kind === "group" && !root.negated ? root : model.newGroup("all", [root]);
}

// The controls cover a subset of the rule language. A set gets controls only if it round-trips
// through writeRule unchanged. Otherwise it becomes a JSON node, so the conversion is lossless.
function readSet(set, catalog) {
  try {
    const node = set.not ? { ...readUnnegatedSet(set.not, catalog), negated: true } : readUnnegatedSet(set, catalog);
    if (isDeepEqual(writeRule(node, catalog).rule, set)) return node;
  } catch {
    // readUnnegatedSet does not support this shape.
  }
  return model.newJSON(formatJSON(set));
}

function readUnnegatedSet(set, catalog) {
  const operator = ["all", "any"].find((key) => key in set);
  if (operator) return model.newGroup(operator, set[operator].map((item) => readSet(item, catalog)));
  const kind = ["list", "audience"].find((key) => key in set);
  if (kind) return model.newReference(kind, requireOneOf(set[kind], catalog[`${kind}s`].map(({ name }) => name)));

  const { name: source } = catalog.source(set.source);
  const filters = (where) => readWhere(where, catalog.columns(source));
  const during = readDuring(set.during);
  if (!set.sequence) return { ...model.newCondition(source), during, filters: filters(set.where ?? {}), having: readHaving(set) };
  return {
    ...model.newSequence(source),
    during,
    steps: set.sequence.map((where) => model.newStep(filters(where))),
    notFollowedBy: set.not_followed_by && model.newStep(filters(set.not_followed_by)),
    ...(set.within && { within: readPeriod(set.within, model.withinUnits) }),
  };
}

function requireOneOf(value, values) {
  if (!values.includes(value)) throw new RangeError(`the controls cannot show ${value}`);
  return value;
}

function readPeriod(text, units) {
  const [amount, unit] = text.split(" ");
  return { amount, unit: requireOneOf(unit.replace(/s?$/, "s"), units) };
}

function readDuring(during) {
  const defaults = model.newDuring();
  if (!during) return defaults;
  const mode = ["last", "previous"].find((key) => key in during);
  return mode
    ? { ...defaults, mode, ...readPeriod(during[mode], model.duringUnits) }
    : { ...defaults, mode: "between", ...during };
}

function readHaving({ having, each, at_least }) {
  if (!having) return model.newHaving();
  const [aggregate, operator] = [aggregateLabels, comparisonLabels].map((labels) => Object.keys(labels).find((key) => key in having));
  return {
    aggregate, operator, column: having[aggregate], text: toText(having[operator]), monthly: Boolean(each), atLeast: at_least ? toText(at_least) : "",
  };
}

function readWhere(where, columns) {
  return Object.entries(where).flatMap(([name, predicate]) => {
    const column = columns.find((c) => c.name === name) ?? columns.find((c) => c.kind === "keyed" && name.startsWith(`${c.name}.`));
    return Object.entries(isObject(predicate) ? predicate : { eq: predicate }).map(([operator, value]) => ({
      ...model.newFilter(column.name),
      key: name.slice(column.name.length + 1),
      operator: operator === "is_set" ? (value ? "set" : "unset") : requireOneOf(operator, Object.keys(operatorLabels)),
      text: operator === "is_set" ? "" : [value].flat().map(toText).join(", "),
    }));
  });
}
