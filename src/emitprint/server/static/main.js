// Keeps the page up to date, and sends each click to its action.

import { showMap, showTimeline } from "./charts.js";
import { byId, empty, show, toast } from "./dom.js";
import * as edits from "./edits.js";
import * as panels from "./panels.js";
import { adoptLink, forgetToken, get, keepToken, listen, post, token } from "./server.js";
import { acceptFiles, offer } from "./upload.js";
import { counted } from "./words.js";

const HUES = 10;
const TICK_MS = 500;
const SURVEY_MS = 3000;
const MAP_MS = 60000;

const site = {};
let isSignedIn = true;
let isPaused = false;
let hasNews = false;
let surveyedAt = 0;
let stream = null;
let map = { isBusy: false, at: 0 };

function setSignedIn(isIn) {
  isSignedIn = isIn;
  document.querySelectorAll(".signed-in").forEach((part) => (part.hidden = !isIn));
  byId("sign-in").hidden = isIn;
  byId("sign-out").hidden = !token();
  byId("sign-in-error").textContent =
    !isIn && token() ? "The server does not accept that token. It may have a new one." : "";
  if (isIn) return;
  stream?.abort();
  show(byId("standing"));
}

function follow() {
  if (stream) return;
  stream = new AbortController();
  // A stream that breaks is opened again by the next refresh.
  const end = () => (stream = null);
  listen(() => (hasNews = true), stream.signal).then(end, end);
}

async function refreshMap() {
  const { changed, devices } = site.status;
  if (map.isBusy || !devices || (map.changed === changed && Date.now() < map.at + MAP_MS)) return;
  map.isBusy = true;
  await get("map").then(
    (drawn) => showMap(drawn, site.hues),
    (fault) => show(byId("map"), empty(fault.message)),
  );
  map = { isBusy: false, at: Date.now(), changed };
}

/** Devices and the timeline cost the server more than the rest, so they are fetched less often. */
async function refresh(everything = true) {
  try {
    const [status, sightings, alerts] = await Promise.all(
      ["status", "sightings?limit=50", "alerts"].map(get),
    );
    if (everything || status.changed !== site.status?.changed) {
      const [devices, timeline] = await Promise.all(
        ["devices", `timeline?seconds=${byId("span").value}&steps=90`].map(get),
      );
      const hues = new Map(devices.map(({ device }, at) => [device, `hue-${at % HUES}`]));
      Object.assign(site, { devices, timeline, hues });
      surveyedAt = Date.now();
    }
    Object.assign(site, { status, sightings, alerts });
  } catch (fault) {
    surveyedAt = Date.now();
    return fault.status === 401 ? setSignedIn(false) : panels.showFault(fault);
  }
  setSignedIn(true);
  follow();
  byId("welcome").hidden = site.devices.length > 0;
  byId("panels").hidden = site.devices.length === 0;
  panels.showStanding(site.status);
  for (const draw of [
    panels.showTiles,
    panels.showDevices,
    panels.showInbox,
    panels.showAlerts,
    showTimeline,
  ])
    draw(site);
  if (!isPaused) panels.showVerdicts(site);
  refreshMap();
}

async function tick() {
  const isDue = Date.now() >= surveyedAt + SURVEY_MS;
  // A browser allows a server only six connections, so a tab that is out of sight gives up its stream.
  if (document.hidden) stream?.abort();
  else if (isSignedIn && (isDue || hasNews)) {
    hasNews = false;
    await refresh(isDue).catch(console.error);
  }
  setTimeout(tick, TICK_MS);
}

const actions = {
  rename: edits.rename,
  merge: (device) => edits.merge(device, site.devices),
  forget: edits.forget,
  undo: () => edits.undo(site.status.last_change),
  choose: () => byId("chooser").click(),
  close: (_, button) => button.closest("dialog").close(),
  pause: (_, button) => {
    isPaused = !isPaused;
    button.textContent = isPaused ? "Resume" : "Pause";
  },
  discover: async (_, button) => {
    button.disabled = true;
    const found = await post("discover").finally(() => (button.disabled = false));
    toast(
      found.length
        ? `Found ${counted(found.length, "new device")}`
        : "No new device among the unknown bursts",
    );
  },
  signOut: () => {
    forgetToken();
    location.reload();
  },
};

addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-action]");
  if (!button) return;
  try {
    await actions[button.dataset.action](
      site.devices.find(({ device }) => device === button.dataset.device),
      button,
    );
  } catch (fault) {
    toast(fault.message);
  }
  refresh();
});
addEventListener("hashchange", () => {
  adoptLink();
  refresh();
});
byId("span").onchange = () => refresh();
byId("filter").oninput = () => panels.showDevices(site);
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  keepToken(event.target.elements.token.value.trim().replace(/.*#token=/, ""));
  event.target.reset();
  refresh();
};
acceptFiles((files) => isSignedIn && offer(files, site, refresh));
adoptLink();
tick();
