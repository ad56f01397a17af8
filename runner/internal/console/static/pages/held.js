// The notice of a refresh that awaits approval, with its Approve and Reject buttons.
import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { openDialog, timestamp, writeButton } from "../lib/ui.js";

export function heldNotice({ name, held, current }, onDone) {
  const sizes = `${format.number(current?.size ?? 0)} → ${format.plural(held.size, "client")}`;
  const decide = (submitLabel, effect) => () => openDialog({
    title: `${submitLabel} the refresh of ${name}?`, submitLabel, body: h("p", {}, effect),
    onSubmit: () => post(["audiences", name, submitLabel.toLowerCase()]).then(onDone),
  });
  return h("div", { class: "notice warn held" },
    h("div", {},
      h("strong", {}, `A refresh of ${name} waits for approval: ${sizes}`),
      h("p", {}, "Held ", timestamp(held.date_held), ` because ${held.reason}.`)),
    h("div", { class: "actions" },
      writeButton("Reject", decide("Reject", "The last version stays, and so does the schedule.")),
      writeButton("Approve", decide("Approve", `${sizes}. The new version is published and delivered.`), "primary")));
}
