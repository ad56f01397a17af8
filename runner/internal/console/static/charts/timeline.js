// A Gantt chart of a process's tasks.
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { badge, status } from "../lib/ui.js";
import { computeTicks } from "./scale.js";

const phases = { blocked: "Waiting for other tasks", queued: "Waiting for a slot", running: "Running" };
const servedBy = { cache: "cached", leader: "shared" };

export const sumPhaseMs = (phase, tasks) =>
  tasks.flatMap(({ spans }) => spans).reduce((sum, span) => sum + (span.phase === phase ? span.to_ms - span.from_ms : 0), 0);

export function timeline({ tasks, ms }) {
  const end = Math.max(ms, 1);
  const toOffset = (time) => format.percentLength(time, end);
  const tickValues = computeTicks(end).filter((tick) => tick <= end);
  const row = (task) =>
    h("li", {},
      h("div", { class: "task" },
        h("span", { class: "label", title: `${task.name}\n${task.type} in ${task.queue}` }, task.name),
        task.status !== "COMPLETED" ? status(task.status) : task.served_by in servedBy && badge(servedBy[task.served_by], "accent")),
      h("div", { class: "lane" },
        tickValues.map((tick) => h("i", { style: { left: toOffset(tick) } })),
        task.spans.map(({ phase, from_ms, to_ms }) => {
          const title = `${phases[phase]}: ${format.duration(to_ms - from_ms)}`;
          return h("div", { class: `span ${phase}`, role: "img", "aria-label": title, title, style: { left: toOffset(from_ms), width: toOffset(to_ms - from_ms) } });
        })),
      h("span", { class: "run-time" }, sumPhaseMs("running", [task]) > 0 && format.duration(sumPhaseMs("running", [task]))),
      task.error && h("p", { class: "down" }, task.error));
  return h("div", { class: "timeline" },
    h("div", { class: "legend" }, Object.entries(phases).map(([phase, text]) => [h("i", { class: phase }), text])),
    h("ol", {},
      h("li", { class: "axis", "aria-hidden": true }, h("span", {}),
        h("div", { class: "lane" }, tickValues.map((tick) => h("span", { style: { left: toOffset(tick) } }, format.duration(tick)))),
        h("span", { class: "run-time" }, "Ran")),
      tasks.toSorted((a, b) => getEndMs(a) - getEndMs(b)).map(row)));
}

const getEndMs = (task) => task.spans.at(-1)?.to_ms ?? 0;
