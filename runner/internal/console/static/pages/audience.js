import { describe } from "../builder/labels.js";
import { historyChart } from "../charts/history.js";
import { get, getItems, post, sendRequest } from "../lib/api.js";
import { setChildren, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { formatJSON } from "../lib/json.js";
import { openDialog, card, delta, emptyState, navigateTo, header, link, createPollingView, muted, page, errorNotice, stats, table, timestamp, writeButton } from "../lib/ui.js";
import { schedule } from "./audiences.js";
import { heldNotice } from "./held.js";
import { breakdownCard, lookupCard } from "./inspect.js";

const versionColumns = [
  ["Version", (version) => version.version],
  ["Published", (version) => format.dateTime(version.date_published)],
  ["By", (version) => version.cause],
  ["Size", (version) => format.number(version.size), "number"],
  ["Change", delta, "number"],
  ["", (version) => link(["processes", version.process_id], "Timeline"), "number"],
];

export async function audiencePage({ name, signal }) {
  const path = ["audiences", name];
  const outcome = h("div", { class: "slot", role: "status" });
  const refresh = async () => {
    setChildren(outcome, h("p", { class: "notice" }, "Refreshing…"));
    try {
      const { outcome: outcomeName, version, process_id } = await post([...path, "refresh"], undefined, { query: { wait: true }, signal });
      setChildren(outcome, h("p", { class: "notice good" }, `Refreshed: ${outcomeName}, at version ${version}.`, link(["processes", process_id], "Timeline")));
      view.reload();
    } catch (error) {
      setChildren(outcome, errorNotice(error));
    }
  };
  const drop = () => openDialog({
    title: `Drop ${name}?`, submitLabel: "Drop", kind: "danger", body: h("p", {}, "Its versions go with it. This cannot be undone."),
    onSubmit: () => sendRequest("DELETE", path).then(() => navigateTo(["audiences"])),
  });
  const view = await createPollingView({
    signal, intervalMs: 1000,
    load: () => Promise.all([get(path, { signal }), getItems([...path, "versions"], { query: { limit: 60 }, signal })]),
    render: ([audience, versions]) => [
      header(audience.name, audience.description,
        writeButton("Drop", drop, "quiet"), link(["build", name], "Edit", "button"), writeButton("Refresh", refresh, "primary")),
      outcome,
      audience.held && heldNotice(audience, () => view.reload()),
      versions.length ? versionCards(audience, versions) : emptyState("Nothing is published yet", "The first version appears here once a refresh has finished."),
      ruleCard(audience.rule),
    ],
  });
  const sources = await getItems(["sources"], { signal });
  return page(view, h("div", { class: "tiles" }, breakdownCard(name, sources, signal), lookupCard(name, signal)));
}

const versionCards = (audience, versions) => [
  stats([
    ["Members", h("output", {}, format.number(versions[0].size))],
    [`Change in version ${versions[0].version}`, delta(versions[0])],
    ["Refreshed", timestamp(audience.date_refreshed)],
    ["Schedule", schedule(audience)],
  ]),
  versions.length > 1 && card("Size", historyChart(versions.toReversed())),
  card("Versions", h("div", { class: "tall" }, table(versionColumns, versions))),
];

const ruleCard = (rule) =>
  card("Rule",
    h("ul", { class: "phrases" }, (rule.all ?? [rule]).map((set, i) => h("li", {}, i > 0 && muted("and "), describe(set)))),
    h("details", {}, h("summary", {}, "JSON"), h("pre", {}, formatJSON(rule))));
