import { sumPhaseMs, timeline } from "../charts/timeline.js";
import { get, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { openDialog, card, header, createPollingView, page, errorNotice, stats, status, writeButton } from "../lib/ui.js";

export async function processPage({ name: id, signal }) {
  const cancel = () => openDialog({
    title: `Cancel process #${id}?`, submitLabel: "Cancel the process", kind: "danger",
    onSubmit: () => post(["processes", id, "cancel"]).then(view.reload),
  });
  const view = await createPollingView({
    signal, intervalMs: 500,
    load: () => get(["processes", id], { signal }),
    isFinal: (process) => process.date_finished,
    render: (process) => [
      header([`Process #${process.id}`, status(process.status)], `${process.type}, submitted ${format.dateTime(process.date_created)}`,
        !process.date_finished && writeButton("Cancel", cancel)),
      process.error && errorNotice({ message: process.error }),
      stats([
        ["From start to end", format.duration(process.ms)],
        ["Tasks", format.number(process.task_count)],
        ["Waiting for a slot, summed", format.duration(sumPhaseMs("queued", process.tasks))],
        ["Running, summed", format.duration(sumPhaseMs("running", process.tasks))],
      ]),
      card("Timeline", timeline(process),
        process.tasks.length < process.task_count && h("p", { class: "muted" }, `These are the first ${format.number(process.tasks.length)} tasks.`)),
    ],
  });
  return page(view);
}
