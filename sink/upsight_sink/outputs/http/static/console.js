// The console: the grid at #, and one stream at #NAME.

import { Detail } from "./detail.js";
import { Grid } from "./grid.js";
import { bitRate } from "./parts.js";
import { Feed, listStreams, nextPaint, sleep } from "./sink.js";

const REFRESH_MS = 1000;

const element = (id) => document.getElementById(id);
const grid = new Grid();
const detail = new Detail(() => feed.refresh());
const feed = new Feed(() => (opened ? detail : grid).viewers());
let opened = "";
let streams = [];

function updateDetail() {
  if (opened) detail.update(streams.find(({ name }) => name === opened) ?? { online: false });
}

function navigate() {
  opened = new URLSearchParams(`name=${location.hash.slice(1)}`).get("name");
  document.title = opened ? `${opened} · upsight` : "upsight";
  element("overview").hidden = Boolean(opened);
  element("detail").hidden = !opened;
  if (opened) detail.open(opened);
  updateDetail();
  feed.refresh();
}

async function refresh() {
  const wereOnline = new Set(streams.filter(({ online }) => online).map(({ name }) => name));
  try {
    streams = await listStreams(opened);
    element("trouble").hidden = true;
  } catch (error) {
    streams = streams.map((stream) => ({ ...stream, online: false, unreachable: true }));
    element("trouble").textContent = error.cause ? error.message : "The sink does not answer. Trying again…";
    element("trouble").hidden = false;
  }
  const online = streams.filter((stream) => stream.online);
  const total = (key) => online.reduce((sum, stream) => sum + stream[key], 0);
  element("total-online").textContent = `${online.length} of ${streams.length}`;
  element("total-fps").textContent = total("fps").toFixed(0);
  element("total-bandwidth").textContent = bitRate(total("bytes_per_second")).join(" ");
  grid.update(streams);
  updateDetail();
  if (online.some(({ name }) => !wereOnline.has(name))) feed.refresh();
}

const navigation = () => new Promise((wake) => (onhashchange = () => wake(navigate())));
onkeydown = ({ key }) => {
  if (key === "Escape") location.hash = "";
};
navigate();
for (;;) {
  const navigated = navigation();
  await refresh();
  await Promise.race([sleep(REFRESH_MS), navigated]);
  await nextPaint();
}
