// Display labels of a rule's operators, and English descriptions of sets.
import { isObject, toText } from "../lib/json.js";

export const operatorLabels = {
  eq: "is", ne: "is not", gt: "is over", gte: "is at least", lt: "is under", lte: "is at most",
  in: "is one of", not_in: "is none of", starts_with: "starts with", contains: "contains", set: "is set", unset: "is empty",
};
export const timeOperatorLabels = { ...operatorLabels, gt: "is after", gte: "is on or after", lt: "is before", lte: "is on or before" };
export const comparisonLabels = {
  gt: operatorLabels.gt, gte: operatorLabels.gte, lt: operatorLabels.lt, lte: operatorLabels.lte, eq: operatorLabels.eq, ne: operatorLabels.ne, top: "is in the top", bottom: "is in the bottom",
};
export const aggregateLabels = { count: "row count", sum: "sum of", avg: "average of", min: "least", max: "greatest", distinct: "distinct" };

const getLabel = (labels, key) => (Object.hasOwn(labels, key) ? labels[key] : key);
const formatValue = (value) => (Array.isArray(value) ? value.map(toText).join(", ") : toText(value));

export function describeWhere(where) {
  const phrases = Object.entries(where).flatMap(([column, predicate]) =>
    Object.entries(isObject(predicate) ? predicate : { eq: predicate }).filter(([operator]) => operator !== "ignore_case").map(([operator, value]) =>
      operator === "is_set"
        ? `${column} ${value ? operatorLabels.set : operatorLabels.unset}`
        : `${column} ${getLabel(operatorLabels, operator)} ${formatValue(value)}${predicate.ignore_case ? " in any case" : ""}`));
  return phrases.join(" and ") || "any row";
}

function describeHaving(having) {
  const [aggregate, column] = Object.entries(having).find(([key]) => Object.hasOwn(aggregateLabels, key));
  const limits = Object.entries(having).filter(([key]) => key !== aggregate).map(([key, value]) => `${getLabel(comparisonLabels, key)} ${toText(value)}`);
  return `${aggregateLabels[aggregate]} ${aggregate === "count" ? "" : `${column} `}${limits.join(" and ")}`;
}

const describeScope = (set) => (set ? ` (${describe(set)})` : "");

/** Describes a set that the server has accepted. */
export function describe(set) {
  if (set.all) return set.all.length === 1 ? describe(set.all[0]) : `(${set.all.map(describe).join("; and ")})`;
  if (set.any) return set.any.length === 1 ? describe(set.any[0]) : `(${set.any.map(describe).join("; or ")})`;
  if (set.not) return `not ${describe(set.not)}`;
  if (set.everybody) return "everybody";
  if (set.list) return `in list ${set.list}`;
  if (set.audience) return `in ${set.version ? `version ${toText(set.version)} of ` : ""}audience ${set.audience}`;
  if ("split" in set) return `${set.from ?? "0%"} to ${set.to ?? "100%"} of split ${set.split}${describeScope(set.of)}`;
  if (set.sample) return `a sample of ${toText(set.sample)}${describeScope(set.of)}`;
  const parts = [
    set.sequence?.map(describeWhere).join(", then "),
    set.not_followed_by && `never then ${describeWhere(set.not_followed_by)}`,
    set.within && `within ${set.within}`,
    set.where && describeWhere(set.where),
    set.near && "near a point",
    set.having && describeHaving(set.having),
    set.each && (set.at_least ? `in at least ${toText(set.at_least)} of the months` : "each month"),
    set.during && Object.entries(set.during).flat().join(" "),
  ];
  return `${set.source}: ${parts.filter(Boolean).join(", ") || "any row"}`;
}
