import { track } from "../charts/bars.js";
import { sparkline } from "../charts/history.js";
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { badge, card, header, createPollingView, muted, page, errorNotice, stats, table, timestamp } from "../lib/ui.js";

export async function queuesPage({ signal }) {
  const samples = [];
  const load = async () => {
    const current = await get(["queues"], { signal });
    samples.push(new Map(current.queues.map(({ name, ready, running }) => [name, ready + running])));
    samples.splice(0, samples.length - 60);
    return { ...current, queues: current.queues.map((queue) => ({ ...queue, trend: samples.map((sample) => sample.get(queue.name) ?? 0) })) };
  };
  return page(header("Queues", "What is running and what is waiting, each second."), await createPollingView({ signal, intervalMs: 1000, load, render }));
}

const slots = ({ running, max_running }) =>
  h("div", { class: "meter" },
    track(running, 0, max_running ?? running),
    h("span", {}, format.number(running), muted(` / ${max_running ?? "∞"}`)));

const columns = [
  ["Queue", (queue) => [h("strong", {}, queue.name), " ", queue.paused && badge("paused", "warn")]],
  ["Running", slots],
  ["Waiting", (queue) => (queue.ready ? badge(format.number(queue.ready), "warn") : muted("0")), "number"],
  ["Longest wait", (queue) => (queue.ready ? format.duration(queue.longest_wait_ms) : muted("–")), "number"],
  ["Last minute", (queue) => sparkline(queue.trend), "number"],
];

function render({ queues, runners }) {
  const total = (key) => format.number(queues.reduce((sum, queue) => sum + queue[key], 0));
  return [
    runners.length === 0 && errorNotice({ message: "No runner is up, so nothing will run.", hint: "Start one with muster run." }),
    stats([["Running", total("running")], ["Waiting", total("ready")], ["Runners", runners.length]]),
    card(null, table(columns, queues)),
    runners.length > 0 && card(null, table([["Runner", (runner) => runner.name], ["Last seen", (runner) => timestamp(runner.date_seen), "number"]], runners)),
  ];
}
