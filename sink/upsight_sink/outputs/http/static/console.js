// The console: the grid at #, and one stream at #NAME.

import { showFirstNodeCommands } from "./addresses.js";
import { Detail } from "./detail.js";
import { bitRate } from "./format.js";
import { Grid } from "./grid.js";
import { healthOf } from "./health.js";
import { describeSink, Feed, listStreams, nextPaint, SILENCE_MS, sleep } from "./sink.js";
import { byId, setText } from "./widgets.js";

const REFRESH_MS = 1000;

const grid = new Grid();
const detail = new Detail(() => feed.refresh());
const feed = new Feed(() => (opened ? detail : grid).viewers());
let opened = "";
let gridScroll = 0;
/** By name. */
let streams = new Map();
/** Null until the sink answers, and whenever it stops: it may come back with other settings. */
let sink = null;

function render() {
  const isKnown = streams.has(opened);
  byId("overview").hidden = Boolean(opened) || !streams.size;
  byId("empty").hidden = Boolean(opened) || streams.size > 0 || !sink;
  byId("unknown").hidden = !opened || isKnown || !sink;
  byId("detail").hidden = !isKnown;
  renderTotals();
  grid.update(streams);
  if (isKnown) detail.update(streams, sink);
}

function renderTotals() {
  const all = [...streams.values()];
  byId("totals").hidden = !sink || !all.length;
  for (const status of ["healthy", "degraded", "offline"]) {
    const count = all.filter((stream) => healthOf(stream).status === status).length;
    const total = byId("totals").querySelector(`[data-status=${status}]`);
    [total.hidden, total.textContent] = [!count, `${count} ${status}`];
  }
  const received = all.reduce((sum, stream) => sum + stream.bytes_per_second, 0);
  byId("total-bitrate").textContent = `${bitRate(received).join(" ")} received`;
}

function navigate() {
  const closed = opened;
  if (!closed) gridScroll = scrollY;
  opened = new URLSearchParams(`name=${location.hash.slice(1)}`).get("name");
  document.title = opened ? `${opened} · upsight` : "upsight";
  byId("unknown-name").textContent = opened;
  detail.open(opened);
  render();
  (opened ? byId("stage") : grid.tileOf(closed))?.focus({ preventScroll: true });
  scrollTo(0, opened ? 0 : gridScroll);
  feed.refresh();
}

function loseSink(error) {
  sink = null;
  for (const stream of streams.values()) stream.unreachable = true;
  setText(byId("trouble"), error?.cause ? error.message : "The sink does not answer. Trying again…");
  render();
}

async function refresh() {
  const silence = setTimeout(loseSink, SILENCE_MS);
  try {
    const [listed, described] = await Promise.all([listStreams(opened), sink ?? describeSink()]);
    [streams, sink] = [new Map(listed.map((stream) => [stream.name, stream])), described];
  } catch (error) {
    return loseSink(error);
  } finally {
    clearTimeout(silence);
  }
  setText(byId("trouble"), "");
  showFirstNodeCommands(sink);
  render();
}

const navigation = () => new Promise((wake) => (onhashchange = () => wake(navigate())));
onkeydown = ({ key }) => {
  if (key === "Escape" && opened) location.hash = "";
};
history.scrollRestoration = "manual";
navigate();
for (;;) {
  const navigated = navigation();
  await refresh();
  await Promise.race([sleep(REFRESH_MS), navigated]);
  await nextPaint();
}
