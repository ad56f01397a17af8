// An audience's size over its versions.
import { h, svg } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { computeTicks } from "./scale.js";

// Shapes use a 100 by 100 viewBox that stretches to its container. Labels are HTML, so they are not distorted.
const stretchedSVG = (attributes, ...shapes) => svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", ...attributes }, shapes);
const formatPoints = (points) => points.map(([x, y]) => `${x},${y}`).join(" ");

export function sparkline(sizes) {
  if (sizes.length < 2) return null;
  const [min, max] = [Math.min(...sizes), Math.max(...sizes)];
  const points = sizes.map((size, i) => [(100 * i) / (sizes.length - 1), max > min ? (100 * (max - size)) / (max - min) : 50]);
  return stretchedSVG({ class: "sparkline", "aria-hidden": true }, svg("polyline", { points: formatPoints(points) }));
}

/** A line of sizes above bars of entered and exited counts. `versions` is ordered oldest first. */
export function historyChart(versions) {
  const tickValues = computeTicks(Math.max(4, ...versions.map(({ size }) => size)));
  const axisMax = tickValues.at(-1);
  const x = (i) => (100 * (i + 0.5)) / versions.length;
  const points = versions.map(({ size }, i) => [x(i), 100 - (100 * size) / axisMax]);
  // Every member enters in version 1, which would dominate the scale.
  const changes = versions.map((version) => (version.version === 1 ? { entered: 0, exited: 0 } : version));
  const largest = Math.max(...changes.flatMap(({ entered, exited }) => [entered, exited]));

  const column = (version, i) =>
    h("div", { class: `column ${x(i) > 50 ? "right-half" : ""}` },
      h("div", { class: "level" }, h("i", { style: { bottom: format.percentLength(version.size, axisMax) } })),
      h("div", { class: "entered" }, h("i", { style: { height: format.percentLength(changes[i].entered, largest) } })),
      h("div", { class: "exited" }, h("i", { style: { height: format.percentLength(changes[i].exited, largest) } })),
      h("div", { class: "tip" }, h("strong", {}, format.number(version.size)), `Version ${version.version}, ${format.dateTime(version.date_published)}`));

  return h("figure", { class: "history", role: "img", "aria-label": "The size of each version. The table of versions has the figures." },
    h("div", { class: "plot" },
      tickValues.map((tick) => h("div", { class: "grid", style: { bottom: format.percentLength(tick, axisMax) } }, h("span", {}, format.compact(tick)))),
      stretchedSVG({},
        svg("polygon", { points: formatPoints([[x(0), 100], ...points, [points.at(-1)[0], 100]]) }),
        svg("polyline", { points: formatPoints(points) }))),
    h("div", { class: "columns" }, versions.map(column)),
    h("figcaption", {},
      h("span", {}, format.dateTime(versions[0].date_published)),
      h("span", { class: "legend" }, h("i", { class: "entered" }), "Entered", h("i", { class: "exited" }), "Exited"),
      h("span", {}, format.dateTime(versions.at(-1).date_published))));
}
