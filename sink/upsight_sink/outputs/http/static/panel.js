// One stream's figures and their plots.

import { bitRate, delay, frameRate, fromTemplate, plot } from "./parts.js";

const FIGURES = [
  { key: "fps", title: "Frame rate", colour: "accent", format: frameRate, hint: "Frames that leave the sink" },
  { key: "latency_ms", title: "Latency", colour: "accent", format: delay, hint: "From capture until enhanced" },
  { key: "bytes_per_second", title: "Bandwidth", colour: "blue", format: bitRate, hint: "From the node to the sink" },
  {
    key: "saved_bytes_per_second",
    title: "Saved",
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
  node_offline: "The node had no link",
  slow_uplink: "The link from the node is too slow",
  late: "Held up on the way for over a second",
  disconnected: "Lost with a connection",
  malformed: "Could not be decoded",
  overload: "No worker was free: lower the rate or size, or add cores",
  failed: "A worker raised an error: see the sink's log",
  deadline: "A worker on the Ray cluster took too long",
  no_worker: "Its worker on the Ray cluster was lost, or still starting",
  slow_downlink: "A subscriber or its link is too slow",
};

export class Panel {
  #cards = FIGURES.map(({ title, colour, hint }) => {
    const card = Object.assign(fromTemplate("card"), { title: hint });
    card.querySelector("h2").textContent = title;
    card.querySelector(".plot").style.color = `var(--${colour})`;
    return document.getElementById("plots").appendChild(card);
  });
  #drops = new Map();

  update(stream) {
    const history = stream.history ?? [];
    FIGURES.forEach(({ key, format }, index) => {
      const [figure, unit] = this.#cards[index].querySelector(".figure").children;
      [figure.textContent, unit.textContent] = stream.online && stream[key] !== null ? format(stream[key]) : ["–", ""];
      plot(this.#cards[index].querySelector(".plot"), history.map((sample) => (sample.online ? sample[key] : null)));
    });
    const totals = stream.dropped ?? {};
    for (const [reason, row] of this.#drops) {
      if (!(reason in totals) && this.#drops.delete(reason)) row.remove();
    }
    for (const [reason, total] of Object.entries(totals)) {
      const [, line, count] = this.#row(reason).children;
      count.textContent = total.toLocaleString("en", { notation: total < 1e5 ? "standard" : "compact" });
      plot(line, history.map((sample) => sample.drops[reason] ?? 0));
    }
  }

  #row(reason) {
    if (!this.#drops.has(reason)) {
      const row = Object.assign(fromTemplate("drop"), { title: REASONS[reason] ?? "" });
      row.firstElementChild.textContent = reason.replace("_", " ");
      this.#drops.set(reason, document.getElementById("drops").appendChild(row));
    }
    return this.#drops.get(reason);
  }
}
