// One stream's figures and their plots.

import { bitRate, codecName, delay, dimensions, frameRate } from "./format.js";
import { byId, fromTemplate, plot, setText } from "./widgets.js";

const FIGURES = [
  { key: "fps", title: "Frame rate", colour: "accent", format: frameRate, hint: "Frames that leave the sink" },
  { key: "latency_ms", title: "Latency", colour: "accent", format: delay, hint: "From capture until enhanced" },
  { key: "bytes_per_second", title: "Bitrate", colour: "blue", format: bitRate, hint: "From the node to the sink" },
  {
    key: "saved_bytes_per_second",
    title: "Saved on JPEG",
    colour: "blue",
    format: bitRate,
    hint: "What the enhanced frames would take as JPEG, less what the node sends",
  },
  {
    key: "noise",
    title: "Noise",
    colour: "violet",
    format: (noise) => [noise.toFixed(1), "levels"],
    hint: "Standard deviation in 8-bit grey levels; estimated unless it is set",
  },
  {
    key: "blur",
    title: "Blur",
    colour: "violet",
    format: (blur) => [blur.toFixed(2), "px"],
    hint: "Standard deviation in output pixels; estimated unless it is set or declared",
  },
];

const REASONS = {
  slow_node: "The node could not keep up with its camera",
  node_offline: "Captured while the node had no link",
  slow_uplink: "The link from the node was too slow",
  late: "Held up on the way for over a second",
  disconnected: "Lost with a connection",
  malformed: "Could not be decoded",
  no_key_frame: "Came before a key frame",
  overload: "No worker was free: lower the rate or size, or add cores",
  failed: "A worker raised an error: see the sink's log",
  deadline: "A worker on the Ray cluster took too long",
  no_worker: "Its worker on the Ray cluster was lost, or still starting",
  slow_downlink: "A subscriber or its link was too slow",
};

function describeFormats({ codec, sent_size, width, height, method }) {
  setText(byId("sent"), codec ? `${codecName(codec)} · ${dimensions(sent_size)}` : "–");
  setText(byId("published"), width ? dimensions([width, height]) + (method ? "" : ", as sent") : "–");
}

export class Panel {
  #cards = FIGURES.map(({ title, colour, hint }) => {
    const card = fromTemplate("card");
    card.querySelector("summary").textContent = title;
    card.querySelector("details p").textContent = hint;
    card.querySelector(".plot").style.color = `var(--${colour})`;
    return byId("plots").appendChild(card);
  });
  #drops = new Map();

  update(stream) {
    describeFormats(stream);
    const history = stream.history ?? [];
    const isLive = stream.online && !stream.unreachable;
    FIGURES.forEach(({ key, format }, index) => {
      const [figure, unit] = this.#cards[index].querySelector(".figure").children;
      [figure.textContent, unit.textContent] = isLive && stream[key] !== null ? format(stream[key]) : ["–", ""];
      plot(this.#cards[index].querySelector(".plot"), history.map((sample) => (sample.online ? sample[key] : null)));
    });
    this.#updateDrops(history);
  }

  /** Only those within the history: an outage that is long over is no fault of the stream. */
  #updateDrops(history) {
    const reasons = new Set(history.flatMap((sample) => Object.keys(sample.drops)));
    for (const [reason, row] of this.#drops) {
      if (!reasons.has(reason) && this.#drops.delete(reason)) row.remove();
    }
    for (const reason of reasons) {
      const [, line, count] = this.#row(reason).children;
      const counts = history.map((sample) => sample.drops[reason] ?? 0);
      count.textContent = counts.reduce((sum, each) => sum + each).toLocaleString("en");
      plot(line, counts);
    }
  }

  #row(reason) {
    if (!this.#drops.has(reason)) {
      const row = fromTemplate("drop");
      row.firstElementChild.textContent = REASONS[reason] ?? reason.replaceAll("_", " ");
      this.#drops.set(reason, byId("drops").appendChild(row));
    }
    return this.#drops.get(reason);
  }
}
