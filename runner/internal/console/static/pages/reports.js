import { get, getItems } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { toHref, card, emptyState, header, createPollingView, page, select, table } from "../lib/ui.js";

export async function reportsPage({ name = "processes", signal }) {
  const reports = await getItems(["reports"], { signal });
  const query = { period: "24 hours" };
  const report = await createPollingView({ signal, load: () => get(["reports", name], { query, signal }), isFinal: () => true, render });
  const onchange = ({ target }) => {
    query.period = target.value;
    report.reload();
  };
  return page(
    header("Reports", reports.find((candidate) => candidate.name === name).description,
      select({ "aria-label": "Period", onchange }, ["1 hour", "24 hours", "7 days", "14 days"], query.period)),
    h("div", { class: "tabs" }, reports.map((candidate) =>
      h("a", { class: "button", href: toHref(["reports", candidate.name]), "aria-current": candidate.name === name && "page" }, candidate.name))),
    report);
}

function render({ columns, rows }) {
  if (rows.length === 0) return emptyState("Nothing happened in this period");
  const isNumeric = (i) => rows.every((row) => /^(-?[\d.]+)?$/.test(row[i]));
  return card(null, table(columns.map((name, i) => [name.replaceAll("_", " "), (row) => row[i], isNumeric(i) && "number"]), rows));
}
