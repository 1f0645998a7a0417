// The timeline and the fingerprint map.

import { byId, empty, html, show, svg } from "./dom.js";
import { swatched } from "./panels.js";
import { clock, counted, number } from "./words.js";

const MOST_LANES = 12;
const MOST_LABELS = 24;
const MAP = { width: 400, height: 330, margin: 26 };

const total = (cells, key) => cells.reduce((sum, cell) => sum + cell[key], 0);
const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(values.length * share)];

export function showTimeline({ timeline: { start, step, steps, cells }, devices, hues }) {
  if (!cells.length) return show(byId("timeline"), empty("Nothing was heard in this span."));
  const lanes = Map.groupBy(cells, (cell) => cell.device);
  const busiest = Math.max(...cells.map((cell) => cell.bursts));
  const heard = devices.map(({ device }) => device).filter((device) => lanes.has(device));
  const shown = heard
    .toSorted((a, b) => total(lanes.get(b), "bursts") - total(lanes.get(a), "bursts"))
    .slice(0, MOST_LANES);
  const mark = (cell) => {
    const x = Math.round((cell.start - start) / step) + 0.1;
    const height = 4 + 14 * Math.sqrt(cell.bursts / busiest);
    const spoofed = (height * cell.spoofs) / cell.bursts;
    const spoofs = cell.spoofs ? `, ${number(cell.spoofs)} that did not match their address` : "";
    return svg(
      "g",
      {},
      svg("title", {}, `${clock(cell.start)}: ${counted(cell.bursts, "burst")}${spoofs}`),
      svg("rect", { x, y: 20 - height, width: 0.8, height }),
      spoofed > 0 && svg("rect", { class: "spoofed", x, y: 20 - height, width: 0.8, height: spoofed }),
    );
  };
  const lane = (device) => [
    device === null
      ? html("span", { class: "device note" }, html("i", { class: "swatch no-hue" }), "unknown")
      : swatched(device, hues),
    svg(
      "svg",
      {
        class: `lane ${hues.get(device) ?? "no-hue"}`,
        viewBox: `0 0 ${steps} 20`,
        preserveAspectRatio: "none",
      },
      lanes.get(device).map(mark),
    ),
    html("span", { class: "note figure" }, number(total(lanes.get(device), "bursts"))),
  ];
  const ticks = [0, 0.5].map((share) => clock(start + share * steps * step, step < 10));
  const order = [...heard.filter((device) => shown.includes(device)), ...(lanes.has(null) ? [null] : [])];
  const key = total(cells, "spoofs") > 0 && [html("i", { class: "swatch spoofed" }), "address mismatch"];
  show(
    byId("timeline"),
    html(
      "div",
      { class: "lanes" },
      order.flatMap(lane),
      html("span", { class: "device note" }, key),
      html(
        "div",
        { class: "axis note" },
        [...ticks, "now"].map((text) => html("span", {}, text)),
      ),
    ),
    heard.length > MOST_LANES && empty(`${counted(heard.length - MOST_LANES, "quieter device")} not shown`),
  );
}

function scale(values, size) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const share = (value) => (high > low ? (value - low) / (high - low) : 0.5);
  return values.map((value) => Math.round(10 * (MAP.margin + share(value) * (size - 2 * MAP.margin))) / 10);
}

export function showMap({ points, devices }, hues) {
  if (!points.length) return show(byId("map"), empty("Nothing is enrolled."));
  const [xs, ys] = [MAP.width, MAP.height].map((size, axis) =>
    scale(
      points.map((point) => point[axis]),
      size,
    ),
  );
  const groups = [...Map.groupBy(devices.keys(), (row) => devices[row])];
  const dots = ([device, rows]) =>
    svg(
      "g",
      { class: hues.get(device) ?? "no-hue" },
      svg("title", {}, device ?? "unknown"),
      rows.map((row) => svg("circle", { cx: xs[row], cy: ys[row], r: 2.4 })),
    );
  const placed = [];
  const label = ([device, rows]) => {
    const text = device.length > 22 ? `${device.slice(0, 21)}…` : device;
    const half = 3.2 * text.length;
    const [across, down] = [xs, ys].map((values) => rows.map((row) => values[row]));
    const x = Math.min(Math.max(quantile(across, 0.5), half), MAP.width - half);
    // Above the cloud, but not above a stray burst far from it.
    const [top, upper, lower] = [0.05, 0.25, 0.75].map((share) => quantile(down, share));
    let y = Math.max(top, upper - (lower - upper)) - 9;
    while (placed.some((other) => Math.abs(other.x - x) < other.half + half && Math.abs(other.y - y) < 13))
      y += 4;
    placed.push({ x, y, half });
    return svg("text", { x, y }, text);
  };
  const labels = groups
    .filter(([device]) => device !== null)
    .slice(0, MOST_LABELS)
    .map(label);
  const frame = {
    class: "map",
    viewBox: `0 0 ${MAP.width} ${MAP.height}`,
    role: "img",
    "aria-label": "Fingerprint map",
  };
  show(
    byId("map"),
    svg("svg", frame, groups.map(dots), labels),
    devices.includes(null) &&
      html("p", { class: "device note key" }, html("i", { class: "swatch no-hue" }), "unknown bursts"),
  );
}
