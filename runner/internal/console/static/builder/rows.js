// The controls of the sets that read a source's rows: conditions and sequences.
import { h } from "../lib/dom.js";
import { muted } from "../lib/ui.js";
import { createControls, line, createRemover } from "./controls.js";
import * as model from "./model.js";
import { aggregateLabels, comparisonLabels, operatorLabels, timeOperatorLabels } from "./labels.js";

const rangeOperators = ["eq", "ne", "gt", "gte", "lt", "lte"];
const operatorsByKind = {
  text: ["eq", "ne", "in", "not_in", "starts_with", "contains", "set", "unset"],
  boolean: ["eq", "set", "unset"],
  keyed: Object.keys(operatorLabels),
};
const getOperators = (kind) => operatorsByKind[kind] ?? [...rangeOperators, "in", "not_in", "set", "unset"];
const isTime = (kind) => kind === "date" || kind === "time";
const datePlaceholder = "2025-01-31 or 30 days ago";

/** Selects the node's source. Changing it resets the node, because the columns differ. */
export function sourceDropdown(node, editor) {
  const [createNode, sources] = node.kind === "sequence" ? [model.newSequence, editor.catalog.sourcesWithTime] : [model.newCondition, editor.catalog.sources];
  return createControls(editor, node.id).dropdown("Source", node, "source", sources.map(({ name }) => name),
    () => Object.assign(node, createNode(node.source), { id: node.id, negated: node.negated }));
}

export function conditionLines(node, editor) {
  return [
    editor.catalog.source(node.source).time_column && duringLine(node, editor),
    filterLines("where", node, node.source, editor),
    havingLines(node, editor),
  ];
}

export function sequenceLines(node, editor) {
  const { dropdown, text, add } = createControls(editor, node.id);
  const step = (label, stepNode, onRemove) => h("div", { class: "step" },
    h("div", {}, filterLines(label, stepNode, node.source, editor)),
    onRemove && createControls(editor, stepNode.id).remove("Remove the step", onRemove, `${node.id}.Step`));
  const addStep = (attach) => () => {
    const added = model.newStep();
    attach(added);
    return `${added.id}.Filter`;
  };
  return [
    duringLine(node, editor),
    node.steps.map((stepNode, i) => step(i ? "then" : "first", stepNode, node.steps.length > 1 && createRemover(node.steps, stepNode))),
    node.notFollowedBy && step("never then", node.notFollowedBy, () => (node.notFollowedBy = null)),
    line("", add("Step", addStep((added) => node.steps.push(added))),
      !node.notFollowedBy && add("Step that must not follow", addStep((added) => (node.notFollowedBy = added)))),
    line("within",
      text("Time limit", node.within, "amount", { class: "short", inputmode: "numeric", placeholder: "any" }),
      dropdown("Unit of the time limit", node.within, "unit", model.withinUnits)),
  ];
}

function duringLine({ id, during }, editor) {
  const { dropdown, text } = createControls(editor, id);
  const modes = [["", "all time"], ["last", "the last"], ["previous", "the previous whole"], ["between", "dates"]];
  return line("during", dropdown("Period", during, "mode", modes),
    during.mode === "between"
      ? [text("From", during, "from", { placeholder: datePlaceholder }), muted("to"), text("To", during, "to", { placeholder: "today" })]
      : during.mode !== "" && [
        text("Length", during, "amount", { class: "short", inputmode: "numeric", required: true }),
        dropdown("Unit", during, "unit", model.duringUnits),
      ]);
}

function filterLines(label, { id, filters }, source, editor) {
  const addButton = createControls(editor, id).add("Filter", () => {
    filters.push(model.newFilter(editor.catalog.getDefaultColumn(source)));
    return `${filters.at(-1).id}.Column`;
  });
  if (filters.length === 0) return line(label, muted("any row"), addButton);
  return filters.map((filter, i) => line(i ? "and" : label,
    filterControls(filter, source, editor),
    createControls(editor, filter.id).remove("Remove the filter", createRemover(filters, filter), `${id}.Filter`),
    i === filters.length - 1 && addButton));
}

function filterControls(filter, source, editor) {
  const { dropdown, text } = createControls(editor, filter.id);
  const getKind = () => editor.catalog.getColumnKind(source, filter.column);
  const kind = getKind();
  const labels = isTime(kind) ? timeOperatorLabels : operatorLabels;
  const isList = filter.operator === "in" || filter.operator === "not_in";
  const placeholder = isList ? "values, with commas" : isTime(kind) ? datePlaceholder : kind === "text" || kind === "keyed" ? "text" : "number";
  const ensureValidOperator = () => getOperators(getKind()).includes(filter.operator) || (filter.operator = "eq");
  return [
    dropdown("Column", filter, "column", editor.catalog.columns(source).map(({ name }) => name), ensureValidOperator),
    kind === "keyed" && text("Key", filter, "key", { placeholder: "key", required: true }),
    dropdown("Test", filter, "operator", [...new Set([...getOperators(kind), filter.operator])].map((operator) => [operator, labels[operator]])),
    filter.operator !== "set" && filter.operator !== "unset" &&
      (kind === "boolean" ? dropdown("Value", filter, "text", ["true", "false"]) : text("Value", filter, "text", { placeholder, required: true })),
  ];
}

function havingLines({ id, source, having, during }, editor) {
  const { dropdown, text } = createControls(editor, id);
  const isAggregatable = ({ kind }) =>
    having.aggregate === "distinct" ? kind !== "keyed"
      : ["integer", "decimal", "float", "boolean"].includes(kind) || (isTime(kind) && ["min", "max"].includes(having.aggregate));
  const columns = () => editor.catalog.columns(source).filter(isAggregatable);
  const ensureValidColumn = () => {
    if (columns().some(({ name }) => name === having.column)) return;
    // Prefer a decimal column, which is usually an amount of money.
    const others = columns().filter(({ name }) => name !== editor.catalog.source(source).client_column);
    having.column = (others.find(({ kind }) => kind === "decimal") ?? others[0] ?? columns()[0])?.name ?? "";
  };
  const toggleMonthly = (monthly) => () => {
    having.monthly = monthly;
    return `${id}.${monthly ? "Months" : "Each month"}`;
  };
  const { add, remove } = createControls(editor, id);
  const canBeMonthly = Boolean(having.aggregate && during.mode);
  return [
    line("having",
      dropdown("Measure", having, "aggregate", [["", "at least one row"], ...Object.entries(aggregateLabels)], ensureValidColumn),
      having.aggregate !== "" && [
        having.aggregate !== "count" &&
          dropdown("Measured column", having, "column", [...new Set([...columns().map(({ name }) => name), having.column])]),
        dropdown("Comparison", having, "operator", Object.entries(comparisonLabels)),
        text("Threshold", having, "text", { required: true, placeholder: ["top", "bottom"].includes(having.operator) ? "1000 or 10%" : "number" }),
      ],
      canBeMonthly && !having.monthly && add("Each month", toggleMonthly(true))),
    canBeMonthly && having.monthly && line("in",
      text("Months", having, "atLeast", { class: "short", inputmode: "numeric", placeholder: "all" }), muted("of those months"),
      remove("Not month by month", toggleMonthly(false), `${id}.Each month`)),
  ];
}
