// The panels of text: the header, tiles, devices, verdicts, inbox and alerts.

import { badge, button, byId, empty, html, name, show, svg, table } from "./dom.js";
import { ago, clock, counted, hertz, number } from "./words.js";

const MOST_ROWS = 200;
const ON_AIR_SECONDS = 300;
const FULL_DRIFT_SIGMAS = 3;
const STATES = {
  receiving: ["good", "Receiving"],
  outage: ["bad", "Source down"],
  failed: ["bad", "Source failed"],
  waiting: ["warn", "Waiting for an enrolment"],
  ended: ["idle", "Source ended"],
};

const pill = (look, text, title) => html("span", { class: `pill ${look}`, title }, text);
const note = (...content) => html("span", { class: "note" }, ...content);

const spoofedAddresses = (alerts) =>
  new Set(alerts.filter((alert) => alert.event === "spoof").map((alert) => alert.claimed));

export const swatched = (device, hues) =>
  html(
    "span",
    { class: "device" },
    html("i", { class: `swatch ${hues.get(device) ?? "no-hue"}` }),
    name(device),
  );

export function showFault({ status, message }) {
  show(byId("standing"), pill("bad", status ? message : "No connection to the server; retrying"));
}

export function showStanding({ registry, signal, source, last_change: lastChange }) {
  const tuning = source && [
    source.frequency && hertz(source.frequency, "Hz"),
    hertz(source.sample_rate, "S/s"),
  ];
  show(
    byId("standing"),
    source ? pill(...STATES[source.state], source.source) : pill("idle", "No live source"),
    source?.storage_fault && pill("bad", "Verdicts are not being stored", source.storage_fault),
    note([...(tuning ?? []), signal, registry].filter(Boolean).join(" · ")),
  );
  Object.assign(byId("undo"), { disabled: !lastChange, title: lastChange ? `Undo: ${lastChange}` : "" });
}

export function showTiles({ status, devices, alerts }) {
  const tile = (label, value, detail, look = "") =>
    html(
      "div",
      { class: `card tile ${value ? look : ""}` },
      note(label),
      html("strong", {}, number(value)),
      note(detail),
    );
  const onAir = devices.filter((device) => device.last_seen > status.now - ON_AIR_SECONDS).length;
  const bursts = Object.values(status.verdicts).reduce((sum, count) => sum + count);
  const dropped = status.source?.dropped_blocks;
  const waiting = devices.filter((device) => !device.confirmed).length;
  const spoofed = spoofedAddresses(alerts);
  const trouble = dropped
    ? `${counted(dropped, "block")} dropped`
    : `${number(status.verdicts.unusable)} unusable`;
  show(
    byId("tiles"),
    tile("On the air", onAir, `of ${counted(devices.length, "device")}, in the last 5 min`),
    tile("Bursts", bursts, `since ${clock(status.started, false)} · ${trouble}`),
    tile("Unconfirmed", waiting, `${counted(status.unknown_bursts, "unknown burst")} kept`, "unconfirmed"),
    tile("Spoofed addresses", spoofed.size, spoofed.size ? "see the alerts" : "none reported", "spoof"),
  );
}

function driftCell({ drift, re_enrol: isFar }) {
  if (!drift) return note("–");
  const sigmas = Math.abs(drift.sigmas);
  const amount = drift.amount === null ? "" : ` ${Number(drift.amount.toPrecision(3))} ${drift.unit}`;
  const gauge = svg(
    "svg",
    { class: "gauge", width: 48, height: 6, "aria-hidden": true },
    svg("rect", { width: 48, height: 6, rx: 3 }),
    svg("rect", {
      width: Math.max(6, 48 * Math.min(sigmas / FULL_DRIFT_SIGMAS, 1)).toFixed(),
      height: 6,
      rx: 3,
    }),
  );
  const title = `Furthest from the enrolment: ${drift.feature}${amount}`;
  const advice = isFar && badge("unknown", "enrol again");
  return html(
    "span",
    { class: `drift ${isFar ? "far" : ""}`, title },
    gauge,
    `${sigmas.toFixed(1)} sd`,
    advice,
  );
}

export function showDevices({ status, devices, hues }) {
  const wanted = byId("filter").value.trim().toLowerCase();
  const listed = devices
    .filter((device) => device.confirmed)
    .filter((device) =>
      [device.device, ...device.addresses].some((text) => text.toLowerCase().includes(wanted)),
    );
  const edits = ({ device }) => [
    button("rename", device, "Rename", "plain"),
    button("merge", device, "Merge", "plain"),
    button("forget", device, "Forget", "plain"),
  ];
  const columns = [
    ["Device", ({ device }) => swatched(device, hues)],
    ["Last seen", (device) => ago(device.last_seen, status.now)],
    ["Sightings", (device) => number(device.sightings), "figure optional"],
    ["Drift", driftCell],
    ["", edits, "actions"],
  ];
  show(
    byId("devices"),
    listed.length ? table(columns, listed.slice(0, MOST_ROWS)) : empty("No confirmed device matches."),
    listed.length > MOST_ROWS && empty(`${number(listed.length - MOST_ROWS)} more: use the filter.`),
  );
}

/** Sightings or verdicts, after a first column that places them. */
export function verdictTable(first, verdicts, { hues, alerts }) {
  const spoofed = spoofedAddresses(alerts);
  // Some genuine bursts are always rejected, so one rejection is not yet called a spoof.
  const warning = ({ alert, device, claimed }) =>
    alert === "spoof" && !device && !spoofed.has(claimed) ? badge("idle", "mismatch") : badge(alert);
  const sender = ({ device, nearest, reason }) =>
    device ? swatched(device, hues) : note(nearest ? ["nearest: ", name(nearest)] : reason);
  const ifAny = (key, ...column) => verdicts.some((verdict) => verdict[key]) && column;
  const columns = [
    first,
    ["Verdict", (burst) => [badge(burst.verdict), burst.alert && warning(burst)]],
    ["Device", sender],
    ifAny("claimed", "Address", ({ claimed }) => claimed, "address optional"),
    ifAny("receiver", "Receiver", ({ receiver }) => receiver && name(receiver), "optional"),
    ["SNR", ({ snr_db: snr }) => snr !== null && `${Math.round(snr)} dB`, "figure optional"],
    ["Score", ({ score }) => score?.toFixed(1).replace("-0.0", "0.0"), "figure optional"],
  ];
  return table(columns.filter(Boolean), verdicts.slice(0, MOST_ROWS));
}

export function showVerdicts(site) {
  const { status, sightings } = site;
  const advice = status.source
    ? "Nothing has been heard yet."
    : "Drop a recording here to identify its bursts.";
  const heard = ["Heard", ({ seen }) => clock(seen), "time"];
  show(byId("verdicts"), sightings.length ? verdictTable(heard, sightings, site) : empty(advice));
}

export function showInbox({ status, devices, sightings, hues }) {
  const entry = ({ device, bursts, addresses, created, last_seen: lastSeen }) => {
    const imitated = sightings.find((sighting) => sighting.device === device && sighting.alert === "spoof");
    const when = lastSeen ? `seen ${ago(lastSeen, status.now)}` : `found ${ago(created, status.now)}`;
    const address = imitated?.claimed ?? addresses[0];
    return html(
      "li",
      {},
      html(
        "div",
        { class: "about" },
        html(
          "div",
          { class: "title" },
          swatched(device, hues),
          imitated && badge("spoof", "uses another's address"),
        ),
        note(`${counted(bursts, "burst")} · ${when}`),
        address && html("span", { class: "address" }, address),
      ),
      html(
        "div",
        { class: "buttons" },
        button("rename", device, "Name", "primary"),
        button("merge", device, "Merge"),
        button("forget", device, "Dismiss"),
      ),
    );
  };
  const waiting = devices.filter((device) => !device.confirmed).slice(0, MOST_ROWS);
  const list = html("ul", { class: "inbox" }, waiting.map(entry));
  show(
    byId("inbox"),
    waiting.length ? list : empty("Strangers that keep transmitting appear here, for you to name."),
  );
}

export function showAlerts({ status, alerts }) {
  const entry = ({ event, message, timestamp, receiver }) =>
    html(
      "li",
      {},
      html(
        "div",
        { class: "title" },
        badge(event, event.replace("_", " ")),
        note(receiver && [name(receiver), " · "], ago(timestamp, status.now)),
      ),
      html("p", {}, message),
    );
  const list = html("ul", { class: "alerts" }, alerts.map(entry));
  show(
    byId("alerts"),
    alerts.length ? list : empty(`No stranger, spoof or outage since ${clock(status.started, false)}.`),
  );
}
