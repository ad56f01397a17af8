import { getItems } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { badge, card, command, emptyState, header, muted, page, table } from "../lib/ui.js";

export const noSources = () =>
  emptyState("There are no sources yet",
    "Load a file, or register a table that ClickHouse already has:",
    command("muster load NAME FILE --client COL --time COL"),
    command("muster source add NAME DB.TABLE --client COL --time COL"));

export async function sourcesPage({ signal }) {
  const sources = await getItems(["sources"], { signal });
  return page(header("Sources", "The tables that rules can name."),
    sources.length ? h("div", { class: "tiles" }, sources.map(sourceCard)) : noSources());
}

function sourceCard(source) {
  const role = ({ name, expression }) =>
    (name === source.client_column && badge("client", "accent")) ||
    (name === source.time_column && badge("time", "accent")) ||
    (expression && h("code", {}, `= ${expression}`));
  return card(
    [source.name, source.population && badge("population", "good"), !source.client_column && badge("lookup")],
    h("p", { class: "muted" }, source.table),
    table([["Column", (column) => column.name], ["Type", (column) => muted(column.type)], ["Role", role]], source.columns));
}
