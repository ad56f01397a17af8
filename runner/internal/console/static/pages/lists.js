import { getItems, sendRequest } from "../lib/api.js";
import { setChildren, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { openDialog, badge, card, emptyState, field, header, createPollingView, page, select, table, timestamp, writeButton } from "../lib/ui.js";

export async function listsPage({ signal }) {
  const outcome = h("div", { class: "slot", role: "status" });
  const columns = [
    ["List", (list) => [h("strong", {}, list.name), " ", list.suppression && badge("suppression", "warn")]],
    ["Entry types", (list) => list.kinds.join(", ")],
    ["Entries", (list) => format.number(list.entries), "number"],
    ["Changed", (list) => timestamp(list.date_changed)],
    ["", (list) => writeButton("Remove", () => openRemoveDialog(list, lists.reload), "quiet"), "number"],
  ];
  const lists = await createPollingView({
    signal, intervalMs: 5000,
    load: () => getItems(["lists"], { signal }),
    render: (items) => items.length
      ? card(null, table(columns, items))
      : emptyState("There are no lists yet", "Upload a file of client ids, phones, e-mail addresses or their hashes, and rules can name it."),
  });
  const onDone = (name, { rows, matched, unmatched, invalid, columns: columnsRead, notes = [] }) => {
    const counts = Object.entries({ matched, unmatched, invalid }).map(([label, count]) => `${format.number(count)} ${label}`);
    const summary = `${name}: ${format.plural(rows, "row")} read, ${counts.join(", ")}.`;
    setChildren(outcome, h("p", { class: "notice good" }, `${summary} Columns read: ${columnsRead.join(", ")}.`),
      ...notes.map((note) => h("p", { class: "notice warn" }, note)));
    lists.reload();
  };
  return page(header("Lists", "Ids, contacts or hashes from elsewhere.", writeButton("Upload a list", () => openUploadDialog(onDone), "primary")), outcome, lists);
}

function openUploadDialog(onDone) {
  const kinds = [["", "Detect automatically"], ["id", "Client ids"], ["phone", "Phones"], ["email", "E-mail addresses"]];
  openDialog({
    title: "Upload a list",
    submitLabel: "Upload",
    body: [
      field("Name", h("input", { name: "name", required: true, maxlength: 200, autocomplete: "off" }), "A list of the same name is replaced."),
      field("File", h("input", { name: "file", type: "file", required: true })),
      field("Entry type", select({ name: "kind" }, kinds)),
      field("Column", h("input", { name: "column", autocomplete: "off" }), "Only if the file has several that could be meant."),
      h("label", { class: "controls" }, h("input", { name: "suppression", type: "checkbox", value: "true" }), "Subtract it from every result"),
    ],
    onSubmit: async ({ name, file, ...query }) => onDone(name, await sendRequest("PUT", ["lists", name, "file"], { query, body: file })),
  });
}

function openRemoveDialog({ name, suppression }, onDone) {
  openDialog({
    title: `Remove ${name}?`,
    submitLabel: "Remove",
    kind: "danger",
    body: h("p", {}, suppression ? "It is a suppression list: its clients could be contacted again." : "This cannot be undone."),
    onSubmit: () => sendRequest("DELETE", ["lists", name], { query: { force: suppression } }).then(onDone),
  });
}
