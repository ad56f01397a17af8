// UI components shared by the pages.
import { session } from "./api.js";
import { setChildren, h, setChildrenKeepingFocus } from "./dom.js";
import * as format from "./format.js";

export const toHref = (path) => `#/${path.map(encodeURIComponent).join("/")}`;
export const navigateTo = (path) => location.assign(toHref(path));
export const link = (path, text, kind) => h("a", { href: toHref(path), class: kind, "data-key": toHref(path) }, text);

export const button = (text, onclick, kind = "", attributes = {}) =>
  h("button", { type: "button", class: `button ${kind}`, "data-key": text, onclick, ...attributes }, text);

/** A button that is disabled unless the token has the scope write. */
export const writeButton = (text, onclick, kind) =>
  button(text, onclick, kind, session.canWrite ? {} : { disabled: true, title: "Your token lacks the scope write." });

export const header = (title, note, ...actions) =>
  h("header", {}, h("div", {}, h("h1", {}, title), note && h("p", {}, note)), h("div", { class: "actions" }, actions));

export const page = (...children) => h("div", { class: "page" }, children);
export const card = (title, ...children) => h("section", { class: "card" }, title && h("h2", {}, title), children);
export const muted = (...text) => h("span", { class: "muted" }, text);
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);
export const command = (text) => h("code", { class: "command" }, text);
export const emptyState = (title, ...paragraphs) => h("div", { class: "empty" }, h("strong", {}, title), paragraphs.map((part) => h("p", {}, part)));

export const timestamp = (time) => (time ? h("time", { datetime: time, title: format.dateTime(time) }, format.relativeTime(time)) : muted("never"));
setInterval(() => document.querySelectorAll("time").forEach((time) => setChildren(time, format.relativeTime(time.dateTime))), 5000);

export const field = (label, control, note) => h("label", { class: "field" }, h("span", {}, label), control, note && h("small", {}, note));

export const errorNotice = (error) =>
  h("div", { class: "notice bad", role: "alert" }, h("div", {}, h("strong", {}, error.message), error.hint && h("p", {}, error.hint)));

export const stats = (pairs) =>
  h("dl", { class: "stats" }, pairs.map(([label, value]) => h("div", { class: "card" }, h("dt", {}, label), h("dd", {}, value))));

export const delta = ({ entered, exited }) =>
  h("span", { class: "delta" },
    h("span", { class: entered ? "up" : "muted" }, `+${format.number(entered)}`), " ",
    h("span", { class: exited ? "down" : "muted" }, `−${format.number(exited)}`));

export const statuses = {
  NEW: ["Waiting", "warn"], READY: ["Queued", "warn"], IN_PROGRESS: ["Running", "accent"], COMPLETED: ["Completed", "good"],
  FAILED: ["Failed", "bad"], TIMEOUT: ["Timed out", "bad"], CANCELLED: ["Cancelled", ""],
};
export const status = (name) => badge(...statuses[name]);

/** A column is [heading, function of a row, optional class]. */
export const table = (columns, rows) =>
  h("div", { class: "scroll" },
    h("table", {},
      h("thead", {}, h("tr", {}, columns.map(([heading, , kind]) => h("th", { scope: "col", class: kind }, heading)))),
      h("tbody", {}, rows.map((row) => h("tr", {}, columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row))))))));

/** An option is a value, or [value, text]. */
export function select(attributes, options, current) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  return h("select", attributes, pairs.map(([value, text]) => h("option", { value, selected: value === current }, text)));
}

/** Opens a modal form. If `onSubmit` throws, the dialog stays open and shows the error. */
export function openDialog({ title, body, submitLabel, kind = "primary", onSubmit }) {
  const errorContainer = h("div", {});
  const submit = h("button", { class: `button ${kind}` }, submitLabel);
  const onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      await onSubmit(Object.fromEntries(new FormData(event.target)));
      dialog.close();
    } catch (error) {
      setChildren(errorContainer, errorNotice(error));
    }
    submit.disabled = false;
  };
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() },
    h("form", { onsubmit }, h("h2", {}, title), body, errorContainer,
      h("div", { class: "actions" }, button("Close", () => dialog.close()), submit)));
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * Returns an element that shows render(await load()), and reloads every `intervalMs` while the tab
 * is visible and isFinal(data) is false. An error of the first load is thrown, and a later one
 * shown above the last content. Its method `reload` loads at once.
 */
export async function createPollingView({ load, render, signal, intervalMs = 2000, isFinal = () => false }) {
  const [notice, content] = [h("div", { class: "slot" }), h("div", { class: "stack" })];
  let renderedJSON, timer;
  const update = async () => {
    const data = await load();
    setChildren(notice);
    if (JSON.stringify(data) !== renderedJSON) setChildrenKeepingFocus(content, render(data));
    renderedJSON = JSON.stringify(data);
    if (!isFinal(data)) scheduleReload();
  };
  const reload = () => update().catch((error) => {
    setChildren(notice, errorNotice(error));
    scheduleReload();
  });
  const scheduleReload = () => {
    clearTimeout(timer);
    timer = setTimeout(() => signal.aborted || (document.hidden ? scheduleReload() : reload()), intervalMs);
  };
  await update();
  return Object.assign(h("div", { class: "stack" }, notice, content), { reload });
}

/**
 * Returns a debounced function that sets the children of `element` to the result of `renderContent`, or to
 * its error. Each call aborts the previous one, and sets aria-busy until the content is shown.
 */
export function createDebouncedRenderer(element, signal, renderContent) {
  let controller = new AbortController();
  return (debounceMs = 180) => {
    controller.abort();
    controller = new AbortController();
    const runSignal = AbortSignal.any([signal, controller.signal]);
    element.setAttribute("aria-busy", true);
    setTimeout(async () => {
      if (runSignal.aborted) return;
      const content = await renderContent(runSignal).catch(errorNotice);
      if (!runSignal.aborted) setChildren(element, content).removeAttribute("aria-busy");
    }, debounceMs);
  };
}
