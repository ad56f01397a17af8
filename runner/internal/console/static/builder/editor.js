// The tree of cards in which a rule is built.
import { h, setChildrenKeepingFocus } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { muted, select } from "../lib/ui.js";
import { createControls, createRemover } from "./controls.js";
import * as model from "./model.js";
import { conditionLines, sequenceLines, sourceDropdown } from "./rows.js";

/** Returns an editor whose element shows render(editor). It calls `onChange` after every edit. */
export function createEditor(catalog, onChange, render) {
  const element = h("div", { class: "editor" });
  const editor = {
    element, catalog, onChange,
    rerender(keyToFocus) {
      setChildrenKeepingFocus(element, render(editor), keyToFocus);
      onChange();
    },
  };
  setChildrenKeepingFocus(element, render(editor));
  return editor;
}

/** Shows each set's size on its card, and highlights the card at the JSON path that errorText starts with. */
export function annotateCards(editor, paths, steps, errorText = "") {
  const sizes = new Map(steps.map((step) => [step.path, step.size]));
  const cards = [...editor.element.querySelectorAll("[data-node]")];
  const getPath = (card) => paths.get(card.dataset.node);
  const invalidCard = cards.findLast((card) => getPath(card) && [".", ":"].some((next) => errorText.startsWith(getPath(card) + next)));
  for (const card of cards) {
    const size = sizes.get(getPath(card));
    card.querySelector(".size").textContent = size === undefined ? "" : format.number(size);
    card.classList.toggle("invalid", card === invalidCard);
  }
}

export const rootGroup = (root, editor) => [
  h("div", { class: "controls lead" }, "Clients who meet", operatorDropdown(root, editor), "of these"),
  groupItems(root, editor),
];

const operatorDropdown = (group, editor) => createControls(editor, group.id).dropdown("Match", group, "operator", ["all", "any"]);

function groupItems(group, editor) {
  const { add } = createControls(editor, group.id);
  const { sources, sourcesWithTime, lists, audiences } = editor.catalog;
  const addButton = (text, createNode, firstControl) => add(text, () => {
    group.items.push(createNode());
    return `${group.items.at(-1).id}.${firstControl}`;
  });
  const conjunction = () => h("div", { class: "conjunction" }, group.operator === "all" ? "and" : "or");
  return [
    group.items.map((item, i) => [i > 0 && conjunction(), itemCard(item, group, editor)]),
    h("div", { class: "controls add-buttons" },
      addButton("Condition", () => model.newCondition(sources[0].name), "Source"),
      sourcesWithTime.length > 0 && addButton("Sequence", () => model.newSequence(sourcesWithTime[0].name), "Source"),
      lists.length > 0 && addButton("List", () => model.newReference("list", lists[0].name), "Name"),
      audiences.length > 0 && addButton("Audience", () => model.newReference("audience", audiences[0].name), "Name"),
      addButton("Group", () => model.newGroup(group.operator === "all" ? "any" : "all"), "Match"),
      addButton("JSON", () => model.newJSON(""), "text")),
  ];
}

function itemCard(node, group, editor) {
  const { head, body } = renderersByKind[node.kind](node, editor);
  // In an "any" group, a negated set excludes no client: it adds its complement.
  const polarityLabels = ["Include", group.operator === "all" ? "Exclude" : "Include all but"];
  const onchange = ({ target }) => {
    node.negated = target.selectedIndex === 1;
    editor.rerender();
  };
  return h("div", { class: `set ${node.kind} ${node.negated ? "negated" : ""}`, role: "group", "aria-label": node.kind, "data-node": node.id },
    h("div", { class: "head" },
      h("div", { class: "controls" },
        select({ class: "sign", "aria-label": "Include or exclude", "data-key": `${node.id}.sign`, onchange }, polarityLabels, polarityLabels[Number(node.negated)]),
        head),
      h("span", { class: "size", title: "Clients who pass this by itself" }),
      createControls(editor, node.id).remove(`Remove the ${node.kind}`, createRemover(group.items, node), `${group.id}.Condition`)),
    body);
}

const createReferenceRenderer = (labels, catalogKey) => (node, editor) => ({
  head: [muted(labels), createControls(editor, node.id).dropdown("Name", node, "name", editor.catalog[catalogKey].map(({ name }) => name))],
});

const renderersByKind = {
  group: (node, editor) => ({ head: [muted("clients who meet"), operatorDropdown(node, editor), muted("of these")], body: groupItems(node, editor) }),
  condition: (node, editor) => ({ head: [muted("clients by their rows in"), sourceDropdown(node, editor)], body: conditionLines(node, editor) }),
  sequence: (node, editor) => ({ head: [muted("clients with a sequence in"), sourceDropdown(node, editor)], body: sequenceLines(node, editor) }),
  list: createReferenceRenderer("clients in the list", "lists"),
  audience: createReferenceRenderer("clients in the audience", "audiences"),
  json: (node, editor) => ({
    head: muted("clients who meet this JSON"),
    body: jsonArea("The set as JSON", `${node.id}.text`, node, editor.onChange),
  }),
};

/** A text area for `state.text`. */
export function jsonArea(label, key, state, onChange) {
  const oninput = ({ target }) => {
    state.text = target.value;
    onChange();
  };
  return h("textarea", {
    "aria-label": label, "data-key": key, spellcheck: "false", placeholder: '{"source": "…", "where": {…}}', oninput,
  }, state.text);
}
