// Files that are dropped or chosen, to identify or to enrol.

import { badge, byId, empty, html, name, onSend, show, table, toast } from "./dom.js";
import { swatched, verdictTable } from "./panels.js";
import { post } from "./server.js";
import { counted, number } from "./words.js";

const dialog = byId("upload");
const form = dialog.querySelector("form");
const mebibytes = (bytes) => `${(bytes / 2 ** 20).toFixed(1)} MiB`;

/** Calls `onFiles` with what is dropped anywhere on the page or picked in the file chooser. */
export function acceptFiles(onFiles) {
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    byId("drop").hidden = false;
  });
  addEventListener("dragleave", (event) => event.relatedTarget || (byId("drop").hidden = true));
  addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    byId("drop").hidden = true;
    const hasFolder = [...event.dataTransfer.items].some((item) => item.webkitGetAsEntry()?.isDirectory);
    if (hasFolder) toast("Open the folder, and drop the recordings in it");
    else onFiles([...event.dataTransfer.files]);
  });
  byId("chooser").onchange = ({ target }) => {
    if (target.files.length) onFiles([...target.files]);
    target.value = "";
  };
}

function identified({ verdicts }, site) {
  if (!verdicts.length) return empty("No burst was found.");
  const tallies = [...Map.groupBy(verdicts, ({ verdict }) => verdict)].map(([verdict, rows]) =>
    badge(verdict, `${number(rows.length)} ${verdict}`),
  );
  const place = ["Burst", ({ source, index }) => [name(source), ` #${index}`]];
  return [
    html("p", { class: "summary" }, counted(verdicts.length, "burst"), tallies),
    html("div", { class: "scroll" }, verdictTable(place, verdicts, site)),
  ];
}

function enrolled({ devices, skipped, confusable }, { hues }) {
  const grown = devices.filter(({ added }) => added);
  const columns = [
    ["Device", ({ device }) => swatched(device, hues)],
    ["Added", ({ added }) => number(added), "figure"],
    ["In all", ({ bursts }) => number(bursts), "figure"],
  ];
  const remarks = [
    ...Object.entries(skipped).map(([cause, count]) => `Not stored: ${counted(count, "burst")}, ${cause}`),
    ...confusable.slice(0, 5).map((pair) => `Hard to tell apart: ${pair.join(" and ")}`),
  ];
  return [
    html(
      "p",
      { class: "summary" },
      `Enrolled ${counted(
        grown.reduce((sum, { added }) => sum + added, 0),
        "burst",
      )}`,
    ),
    grown.length > 0 && html("div", { class: "scroll" }, table(columns, grown)),
    ...remarks.map((remark) => html("p", { class: "note" }, remark)),
  ];
}

function adjust(mayHaveLabels) {
  const isEnrolment = form.elements.job.value === "enroll";
  byId("enrolment").hidden = !isEnrolment;
  form.elements.device.required = isEnrolment && !mayHaveLabels;
  byId("send").textContent = isEnrolment ? "Enrol" : "Identify";
}

/** `site` is the page's state, which `refresh` brings up to date. */
export function offer(files, site, refresh) {
  const size = files.reduce((sum, file) => sum + file.size, 0);
  const names = files
    .slice(0, 3)
    .map((file) => file.name)
    .join(", ");
  byId("upload-files").textContent =
    `${names}${files.length > 3 ? ` and ${files.length - 3} more` : ""} · ${mebibytes(size)}`;
  form.elements.job.value = site.devices.length ? "identify" : "enroll";
  form.elements.device.value = form.elements.signal.value = "";
  // These stay for the next files and outrank what those say, so they must not stay out of sight.
  const details = form.querySelector("details");
  details.open = [...details.querySelectorAll("input")].some((field) => field.value);
  byId("signal").hidden = Boolean(site.status.signal);
  show(
    byId("names"),
    site.devices.slice(0, 500).map(({ device }) => html("option", { value: device })),
  );
  show(byId("outcome"));
  const mayHaveLabels = files.some((file) => /\.(npz|sigmf)/i.test(file.name));
  form.elements.device.placeholder = mayHaveLabels ? "Empty: the file's own labels" : "Such as porch";
  form.onchange = () => adjust(mayHaveLabels);
  adjust(mayHaveLabels);
  onSend(form, async ({ job, device, signal, ...reading }) => {
    const limit = site.status.upload_limit;
    if (size > limit) throw new Error(`These files are over the server's limit of ${mebibytes(limit)}.`);
    const labels = {
      device,
      signal,
      device_from: !device && files.some(({ name }) => /\.sigmf/i.test(name)) && "annotation",
    };
    const options = Object.entries({ ...reading, ...(job === "enroll" && labels) }).filter(
      ([, value]) => value,
    );
    const content = new FormData();
    files.forEach((file) => content.append("files", file));
    show(byId("outcome"), empty("Working…"));
    const result = await post(`${job}?${new URLSearchParams(options)}`, content).finally(() =>
      show(byId("outcome")),
    );
    await refresh();
    const failures = result.failures.map((failure) => html("p", { class: "error" }, failure));
    show(byId("outcome"), failures, (job === "enroll" ? enrolled : identified)(result, site));
  });
  if (!dialog.open) dialog.showModal();
}
