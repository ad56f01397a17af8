// How many clients each pair of audiences has in common.
import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { card, createDebouncedRenderer, muted, table } from "../lib/ui.js";

/** `listPublished` returns the audiences that have a version, as last loaded. */
export function overlapCard(listPublished, signal) {
  const names = listPublished().map(({ name }) => name);
  const selectedNames = new Set(names.slice(0, 4));
  const result = h("div", { class: "result overlap" });
  const updateMatrix = createDebouncedRenderer(result, signal, async (signal) => {
    const compared = listPublished().filter(({ name }) => selectedNames.has(name));
    if (compared.length < 2) return muted("Choose two or more.");
    const rules = compared.map(({ name, current }) => ({ audience: name, version: current.version }));
    const { sizes } = await post(["overlap"], { rules }, { signal });
    return matrix(compared.map(({ name }) => name), sizes);
  });
  const chip = (name) => {
    const onchange = () => {
      if (!selectedNames.delete(name)) selectedNames.add(name);
      updateMatrix();
    };
    return h("label", { class: "chip" }, h("input", { type: "checkbox", checked: selectedNames.has(name), onchange }), name);
  };
  updateMatrix(0);
  return card("Overlap",
    h("p", { class: "muted" }, "Of the members of each row's audience, those who are in the column's too."),
    h("div", { class: "controls chips" }, names.map(chip)),
    result);
}

function matrix(names, sizes) {
  const cell = (column) => (row) => {
    const [intersectionSize, rowSize] = [sizes[row][column], sizes[row][row]];
    return h("div", { class: "cell", style: { "--share": row === column ? "0%" : format.percentLength(intersectionSize, rowSize) } },
      h("strong", {}, format.number(intersectionSize)), muted(row === column ? "in all" : format.percent(intersectionSize, rowSize)));
  };
  return table([["", (row) => names[row]], ...names.map((name, i) => [name, cell(i), "number"])], [...names.keys()]);
}
