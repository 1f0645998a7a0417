// Changing devices. Each edit asks first, and resolves once it has been made.

import { byId, html, onSend, toast } from "./dom.js";
import { post } from "./server.js";

function ask(title, verb, body, work) {
  const dialog = byId("question");
  byId("question-title").textContent = title;
  byId("answer").textContent = verb;
  byId("question-body").replaceChildren(...body);
  dialog.showModal();
  dialog.querySelector("input")?.select();
  return new Promise((resolve) =>
    onSend(dialog.querySelector("form"), async (answers) => {
      toast(await work(answers));
      dialog.close();
      resolve();
    }),
  );
}

export function rename({ device, confirmed }) {
  const field = html(
    "label",
    {},
    "Name",
    html("input", { name: "name", value: device, maxlength: 200, required: "", autocomplete: "off" }),
  );
  const advice = confirmed
    ? []
    : [html("p", {}, "Naming a device confirms it: from then on its bursts count as known.")];
  return ask(`${confirmed ? "Rename" : "Name"} ${device}`, "Save", [...advice, field], async ({ name }) => {
    await post("devices/rename", { device, name });
    return `Saved ${name}`;
  });
}

export function merge({ device }, devices) {
  const others = devices.filter((other) => other.device !== device);
  const choices = others.map((other) => html("option", { value: other.device }, other.device));
  const body = [
    html(
      "p",
      {},
      "Merge only if both are the same transmitter. Its bursts will be accepted under the other's name.",
    ),
    html(
      "label",
      {},
      "Merge into",
      html(
        "select",
        { name: "into", required: "" },
        html("option", { value: "" }, "Choose a device"),
        choices,
      ),
    ),
  ];
  return ask(
    `Merge ${device}`,
    "Merge",
    body,
    async ({ into }) => `Merged into ${await post("devices/merge", { devices: [device], into })}`,
  );
}

export function forget({ device, confirmed }) {
  const verb = confirmed ? "Forget" : "Dismiss";
  const body = [
    html(
      "p",
      {},
      "Its bursts will be unknown again, and it may be discovered anew if it keeps transmitting. Undo brings it back.",
    ),
  ];
  return ask(`${verb} ${device}`, verb, body, async () => {
    await post("devices/forget", { devices: [device] });
    return `Removed ${device}`;
  });
}

export const undo = (change) =>
  ask(
    "Undo the latest change",
    "Undo",
    [html("p", {}, change)],
    async () => `Undid: ${(await post("undo")).summary}`,
  );
