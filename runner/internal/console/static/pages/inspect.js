// Two queries of an audience's rule on current data: a breakdown by column, and the lookup of one client.
import { describe } from "../builder/labels.js";
import { bars } from "../charts/bars.js";
import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { badge, card, createDebouncedRenderer, muted, select } from "../lib/ui.js";

const maxGroups = 10;

const resultContainer = () => h("div", { class: "result answer", "aria-live": "polite" });

export function breakdownCard(audience, sources, signal) {
  const choices = sources.filter(({ client_column }) => client_column).flatMap((source) => source.columns
    .filter(({ name, kind }) => name !== source.client_column && ["text", "integer", "boolean", "date"].includes(kind))
    .map(({ name }) => ({ source: source.name, column: name })));
  const result = resultContainer();
  const runQuery = createDebouncedRenderer(result, signal, async (signal) => {
    if (!dropdown.value) return null;
    const { items } = await post(["breakdown"], { rule: { audience }, ...choices[dropdown.value] }, { signal });
    return [
      bars(items.slice(0, maxGroups).map(({ value, clients }) => ({ label: value || "no value", size: clients })), items[0]?.clients),
      items.length === 0 && muted("The audience is empty."),
      items.length > maxGroups && muted(`The largest ${maxGroups} of ${items.length} values.`),
    ];
  });
  const dropdown = select({ "aria-label": "Break down by", onchange: () => runQuery(0) },
    [["", "Choose a column"], ...choices.map(({ source, column }, i) => [String(i), `${source}: ${column}`])]);
  return card("Breakdown", dropdown, result);
}

const findingLabels = { result: "meets the rule today", published: "is in the current version", everybody: "is a known client", "not suppressed": "is not suppressed" };

export function lookupCard(audience, signal) {
  const result = resultContainer();
  const runQuery = createDebouncedRenderer(result, signal, async (signal) => {
    if (!client.value) return null;
    const { findings } = await post(["membership"], { client: client.value, rule: { audience } }, { signal });
    return h("ul", { class: "findings" }, findings
      .filter(({ path, condition }) => condition || Object.hasOwn(findingLabels, path))
      .map(({ path, holds, condition }) =>
        h("li", {}, holds ? badge("Yes", "good") : badge("No"), condition ? describe(condition) : findingLabels[path])));
  });
  const client = h("input", { "aria-label": "Client id", placeholder: "Client id", autocomplete: "off", spellcheck: "false", oninput: () => runQuery(300) });
  return card("Look up a client", client, result);
}
