// The rule builder. #/build/name edits an audience.
import { loadCatalog } from "../builder/catalog.js";
import { annotateCards, createEditor, jsonArea, rootGroup } from "../builder/editor.js";
import * as model from "../builder/model.js";
import { readRule } from "../builder/read.js";
import { describe } from "../builder/labels.js";
import { writeRule } from "../builder/write.js";
import { bars } from "../charts/bars.js";
import { get, post, Problem, sendRequest } from "../lib/api.js";
import { setChildren, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { parse, formatJSON } from "../lib/json.js";
import { openDialog, button, card, field, navigateTo, header, createDebouncedRenderer, link, muted, page, errorNotice, writeButton } from "../lib/ui.js";
import { noSources } from "./sources.js";

// The sessionStorage key of an unsaved rule, which survives navigation and reloads.
const draftKey = "muster.draft";

export async function buildPage({ name, signal }) {
  const [catalog, audience] = await Promise.all([loadCatalog(signal), name && get(["audiences", name], { signal })]);
  if (catalog.sources.length === 0) return page(header("Build"), noSources());

  // The root is a group, or in the JSON view one node that holds the whole text.
  let root = readRule(audience?.rule ?? parse(sessionStorage.getItem(draftKey) ?? '{"everybody": true}'), catalog);
  const result = h("div", { class: "result", "aria-live": "polite" });
  const asOf = h("input", { type: "date", onchange: () => updateCount() });

  const updateCount = createDebouncedRenderer(result, signal, async (signal) => {
    const { rule, paths, isIncomplete } = writeRule(root, catalog);
    if (!audience) sessionStorage.setItem(draftKey, JSON.stringify(rule));
    const startMs = performance.now();
    try {
      const explanation = await post(["explain"], { rule, as_of: asOf.value || undefined, analyze: true }, { signal });
      annotateCards(editor, paths, explanation.steps);
      return renderResult(rule, explanation, performance.now() - startMs, isIncomplete);
    } catch (error) {
      if (!signal.aborted) annotateCards(editor, paths, [], error.message);
      throw error;
    }
  });

  const replaceRoot = (createRoot) => () => {
    try {
      root = createRoot(writeRule(root, catalog).rule);
      editor.rerender();
    } catch (error) {
      setChildren(result, errorNotice(error));
    }
  };
  const editor = createEditor(catalog, updateCount, (self) => {
    const isJSON = root.kind === "json";
    return [
      h("div", { class: "tabs" },
        button("Builder", replaceRoot((rule) => readRule(rule, catalog)), "", { "aria-pressed": String(!isJSON) }),
        button("JSON", replaceRoot((rule) => model.newJSON(formatJSON(rule))), "", { "aria-pressed": String(isJSON) })),
      isJSON ? [h("div", { class: "controls lead" }, "The rule as JSON"), jsonArea("The rule as JSON", "rule", root, updateCount)] : rootGroup(root, self),
    ];
  });
  const clear = () => {
    root = model.newGroup();
    editor.rerender();
  };
  updateCount(0);

  return page(
    header(audience ? `Edit ${audience.name}` : "Build", "The size is exact, and follows as you type.",
      button("Clear", clear), writeButton("Save audience", () => openSaveDialog(() => writeRule(root, catalog), audience, catalog), "primary")),
    h("div", { class: "split" }, card(null, editor.element), h("aside", { class: "card" }, result, field("As of", asOf))));
}

function renderResult(rule, { steps, process_id }, ms, isIncomplete) {
  const [{ size }] = steps;
  const waterfallSteps = steps.filter((step) => step.remaining !== undefined);
  const everybody = waterfallSteps.length ? waterfallSteps[0].remaining + waterfallSteps[0].removed : undefined;
  const row = (step, size) => ({
    label: step.path === "suppression" ? "not suppressed" : describe(getSetAtPath(rule, step.path)),
    note: [step.operator, step.reason].filter(Boolean).join(": "),
    size, removed: step.removed,
  });
  const operands = steps.filter((step) => /^\$\.any\[\d+\]$/.test(step.path));
  return [
    h("p", { class: "total" }, h("output", {}, format.number(size)), muted(size === 1 ? "client" : "clients")),
    h("p", { class: "muted" }, everybody !== undefined && `${format.percent(size, everybody)} of everybody · `,
      link(["processes", process_id], format.duration(ms))),
    isIncomplete && h("p", { class: "notice warn" }, "Parts that are still empty are left out."),
    rule.everybody && h("p", { class: "muted" }, "That is everybody. Add a condition to narrow it down."),
    waterfallSteps.length > 0 && [
      h("h2", {}, "Waterfall"),
      bars([{ label: "everybody", size: everybody }, ...waterfallSteps.map((step) => row(step, step.remaining))], everybody),
    ],
    operands.length > 0 && [
      h("h2", {}, "Each by itself"),
      bars(operands.map((step) => row(step, step.size)), Math.max(size, ...operands.map((step) => step.size))),
    ],
  ];
}

/** Returns the operand of the rule's outermost group at `path`, or the whole rule. */
function getSetAtPath(rule, path) {
  const [, operator, index] = path.match(/^\$\.(all|any)\[(\d+)\]$/) ?? [];
  return operator ? rule[operator][index] : rule;
}

function openSaveDialog(getRule, audience, catalog) {
  openDialog({
    title: "Save audience",
    submitLabel: "Save and refresh",
    body: [
      field("Name", h("input", { name: "name", required: true, maxlength: 200, autocomplete: "off", value: audience?.name })),
      field("Description", h("input", { name: "description", autocomplete: "off", value: audience?.description })),
      field("Refresh when older than", h("input", { name: "max_age", placeholder: "24 hours", value: audience?.max_age }),
        "Leave it empty for no refreshes by age."),
    ],
    async onSubmit({ name, ...options }) {
      const { rule, isIncomplete } = getRule();
      if (isIncomplete) throw new Problem("Part of the rule is still empty.", "Fill it in or remove it.");
      if (name !== audience?.name && catalog.audiences.some((other) => other.name === name)) {
        throw new Problem(`There is already an audience “${name}”.`, "Choose another name, or edit that one from its page.");
      }
      const nonEmptyOptions = Object.fromEntries(Object.entries(options).filter(([, value]) => value));
      await sendRequest("PUT", ["audiences", name], { body: { rule, ...nonEmptyOptions, unset: Object.keys(options).filter((key) => !nonEmptyOptions[key]) } });
      await post(["audiences", name, "refresh"], undefined, { query: { wait: true } }).catch((error) => {
        // After a 504 only the request timed out, and the refresh continues.
        if (error.status !== 504) throw new Problem(`It is saved, but its refresh failed: ${error.message}`, error.hint);
      });
      if (!audience) sessionStorage.removeItem(draftKey);
      navigateTo(["audiences", name]);
    },
  });
}
