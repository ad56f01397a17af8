import { getItems } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { button, card, emptyState, header, link, createPollingView, page, select, status, statuses, table, timestamp } from "../lib/ui.js";

const limit = 50;

const columns = [
  ["Process", (process) => link(["processes", process.id], `#${process.id}`)],
  ["Type", (process) => process.type],
  ["Status", (process) => status(process.status)],
  ["Submitted", (process) => timestamp(process.date_created)],
  ["Priority", (process) => process.priority, "number"],
  ["Took", (process) => format.duration(process.ms), "number"],
];

export async function processesPage({ signal }) {
  const query = { limit };
  const setFilter = (change) => {
    Object.assign(query, { before: null }, change);
    processes.reload();
  };
  const processes = await createPollingView({
    signal,
    load: () => getItems(["processes"], { query, signal }),
    render: (items) => [
      items.length ? card(null, table(columns, items)) : emptyState("There are no such processes", "Every count and refresh appears here."),
      h("div", { class: "actions" },
        query.before && button("Newest", () => setFilter({})),
        items.length === limit && button("Older", () => setFilter({ before: items.at(-1).id }))),
    ],
  });
  const options = Object.entries(statuses).filter(([name]) => name !== "READY").map(([name, [text]]) => [name, text]);
  return page(
    header("Processes", "Every count, refresh and delivery, the newest first.",
      h("input", { "aria-label": "Type", placeholder: "Type, such as refresh", onchange: ({ target }) => setFilter({ type: target.value.trim() }) }),
      select({ "aria-label": "Status", onchange: ({ target }) => setFilter({ status: target.value }) }, [["", "Any status"], ...options])),
    processes);
}
