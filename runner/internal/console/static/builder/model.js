// The builder's model of a rule: a tree of nodes that store the user's input as strings.
// Every node has a kind, an id and `negated`. write.js and read.js convert to and from rules.

let lastID = 0;
const withID = (fields) => ({ id: `part${++lastID}`, ...fields });

const newNode = (kind, fields) => withID({ kind, negated: false, ...fields });

export const duringUnits = ["days", "weeks", "months", "years"];
export const withinUnits = ["minutes", "hours", "days", "weeks"];

export const newDuring = () => ({ mode: "", amount: "30", unit: "days", from: "", to: "" });
export const newHaving = () => ({ aggregate: "", column: "", operator: "gt", text: "", monthly: false, atLeast: "" });
export const newFilter = (column) => withID({ column, key: "", operator: "eq", text: "" });
export const newStep = (filters = []) => withID({ filters });

export const newGroup = (operator = "all", items = []) => newNode("group", { operator, items });
export const newCondition = (source) => newNode("condition", { source, during: newDuring(), filters: [], having: newHaving() });
export const newSequence = (source) =>
  newNode("sequence", { source, during: newDuring(), steps: [newStep(), newStep()], notFollowedBy: null, within: { amount: "", unit: "days" } });
/** `kind` is list or audience. */
export const newReference = (kind, name) => newNode(kind, { name });
export const newJSON = (text) => newNode("json", { text });
