import { sparkline } from "../charts/history.js";
import { getItems } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { badge, card, delta, emptyState, header, link, createPollingView, muted, page, table, timestamp } from "../lib/ui.js";
import { heldNotice } from "./held.js";
import { overlapCard } from "./overlap.js";

export const schedule = ({ cron, max_age }) =>
  cron || max_age ? [cron && h("code", {}, cron), cron && max_age && ", ", max_age && `when ${max_age} old`] : "manual";

const columns = [
  ["Audience", (audience) => [
    link(["audiences", audience.name], audience.name, "name"), " ", audience.held && badge("held", "warn"),
    audience.description && h("p", { class: "muted" }, audience.description),
  ]],
  ["Size", ({ current }) => (current ? h("strong", {}, format.number(current.size)) : muted("not published")), "number"],
  ["Last change", ({ current }) => current && delta(current), "number"],
  ["Trend", (audience) => sparkline(audience.recent_sizes)],
  ["Refreshed", (audience) => [timestamp(audience.date_refreshed), h("p", { class: "muted" }, schedule(audience))]],
];

export async function audiencesPage({ signal }) {
  let audiences;
  const view = await createPollingView({
    signal, intervalMs: 3000,
    load: async () => (audiences = await getItems(["audiences"], { signal })),
    render: (items) => items.length
      ? [items.filter(({ held }) => held).map((audience) => heldNotice(audience, () => view.reload())), card(null, table(columns, items))]
      : emptyState("There are no audiences yet", "Save a rule, and Muster keeps its members fresh.", link(["build"], "Build a rule", "button primary")),
  });
  const listPublished = () => audiences.filter(({ current }) => current);
  return page(
    header("Audiences", "Saved rules, whose members are published as versions.", link(["build"], "New audience", "button primary")),
    view,
    listPublished().length > 1 && overlapCard(listPublished, signal));
}
