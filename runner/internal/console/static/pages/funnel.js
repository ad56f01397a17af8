import { loadCatalog } from "../builder/catalog.js";
import { line } from "../builder/controls.js";
import { createEditor } from "../builder/editor.js";
import { newSequence } from "../builder/model.js";
import { sequenceLines, sourceDropdown } from "../builder/rows.js";
import { describeWhere } from "../builder/labels.js";
import { writeRule } from "../builder/write.js";
import { funnelChart } from "../charts/bars.js";
import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { card, command, emptyState, header, createDebouncedRenderer, muted, page } from "../lib/ui.js";

export async function funnelPage({ signal }) {
  const catalog = await loadCatalog(signal);
  const title = header("Funnel", "How many clients are left after each step.");
  if (catalog.sourcesWithTime.length === 0) {
    return page(title, emptyState("A funnel needs a source with a time column", command("muster load events FILE --client COL --time COL")));
  }

  const sequence = newSequence(catalog.sourcesWithTime[0].name);
  const result = h("div", { class: "result", "aria-live": "polite" });
  const updateCount = createDebouncedRenderer(result, signal, async (signal) => {
    const { rule } = writeRule(sequence, catalog);
    const { clients } = await post(["funnel"], { rule }, { signal });
    const labels = [...rule.sequence.map(describeWhere), `never then ${describeWhere(rule.not_followed_by ?? {})}`];
    return [
      h("p", { class: "total" }, h("output", {}, format.percent(clients.at(-1), clients[0])), muted("get to the end")),
      funnelChart(clients.map((size, i) => ({ label: labels[i], size }))),
    ];
  });
  const editor = createEditor(catalog, updateCount, (self) => [line("rows of", sourceDropdown(sequence, self)), sequenceLines(sequence, self)]);
  updateCount(0);
  return page(title, h("div", { class: "split even" }, card(null, editor.element), h("aside", { class: "card" }, result)));
}
