// Horizontal bar charts: the waterfall of a rule, and a funnel.
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";

const segment = (kind, size, total) => size > 0 && h("div", { class: kind, style: { width: format.percentLength(size, total) } });

const bar = ({ label, size, removed, note }, total) => [
  h("div", { class: "caption" },
    h("span", { class: "label", title: [label, note].filter(Boolean).join("\n") }, label),
    removed > 0 && h("span", { class: "down" }, `−${format.number(removed)}`),
    h("strong", {}, format.number(size))),
  track(size, removed, total),
];

export const track = (remaining, removed, total) =>
  h("div", { class: "track", "aria-hidden": true }, segment("remaining", remaining, total), segment("removed", removed, total));

/** A row is {label, size, removed, note}, the last two optional. Bar lengths are fractions of `total`. */
export const bars = (rows, total) => h("ol", { class: "bars" }, rows.map((row) => h("li", {}, bar(row, total))));

/** A step is {label, size}. */
export const funnelChart = (steps) =>
  h("ol", { class: "funnel" }, steps.map(({ label, size }, i) => {
    const [first, before] = [steps[0].size, steps[Math.max(i - 1, 0)].size];
    return h("li", {},
      bar({ label: `${i + 1}. ${label}`, size, removed: before - size }, first),
      i > 0 && h("p", {}, `${format.percent(size, before)} of the step before`, i > 1 && `, ${format.percent(size, first)} of the first`));
  }));
