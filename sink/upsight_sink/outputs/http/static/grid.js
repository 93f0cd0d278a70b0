// The overview: a live tile for each stream.

import { absence, bitRate, delay, frameRate, fromTemplate, plot, setNotice } from "./parts.js";

const SPARK_SAMPLES = 30;
const byName = new Intl.Collator(undefined, { numeric: true }).compare;

class Tile {
  element = fromTemplate("tile");
  onScreen = false;
  #screen = this.element.querySelector(".screen");
  #canvas = this.element.querySelector("canvas");
  #rates = [];
  #state;
  #hasPicture = false;

  constructor(stream) {
    this.stream = stream;
    this.element.href = `#${encodeURIComponent(stream)}`;
    this.element.title = this.element.querySelector("h2").textContent = stream;
  }

  get online() {
    return this.#state.online;
  }

  update(state) {
    this.#state = state;
    this.#hasPicture &&= state.online;
    this.#cover();
    this.element.classList.toggle("offline", !state.online);
    this.element.querySelector(".badge").textContent = state.method ? `${state.scale}× ${state.method}` : "as sent";
    const facts = state.online
      ? [frameRate(state.fps), state.latency_ms === null ? [] : delay(state.latency_ms), bitRate(state.bytes_per_second)]
      : [["offline"], [], []];
    this.element.querySelectorAll(".facts span").forEach((fact, index) => (fact.textContent = facts[index].join(" ")));
    this.#rates = [...this.#rates.slice(1 - SPARK_SAMPLES), state.online ? state.fps : null];
    plot(this.element.querySelector(".plot"), this.#rates);
  }

  wish() {
    return { width: Math.ceil(this.#screen.clientWidth * devicePixelRatio) || 1 };
  }

  show({ enhanced }) {
    if (!enhanced) return;
    Object.assign(this.#canvas, { width: enhanced.width, height: enhanced.height });
    this.#canvas.getContext("bitmaprenderer").transferFromImageBitmap(enhanced);
    this.#hasPicture = true;
    this.#cover();
  }

  #cover() {
    setNotice(this.#screen, !this.online ? absence(this.#state) : this.#hasPicture ? null : ["", "Waiting for a frame"]);
  }
}

export class Grid {
  #element = document.getElementById("grid");
  #tiles = new Map();
  #observer = new IntersectionObserver((entries) => {
    const seen = new Map(entries.map((entry) => [entry.target, entry.isIntersecting]));
    for (const tile of this.#tiles.values()) tile.onScreen = seen.get(tile.element) ?? tile.onScreen;
  });

  /** Tiles that are scrolled away cost nothing. */
  viewers() {
    return [...this.#tiles.values()].filter((tile) => tile.onScreen && tile.online);
  }

  update(streams) {
    const names = streams.map(({ name }) => name).sort(byName);
    if (String(names) !== String([...this.#tiles.keys()])) {
      this.#tiles = new Map(names.map((name) => [name, this.#tiles.get(name) ?? new Tile(name)]));
      this.#element.replaceChildren(...[...this.#tiles.values()].map((tile) => tile.element));
      this.#observer.disconnect();
      for (const tile of this.#tiles.values()) this.#observer.observe(tile.element);
    }
    for (const stream of streams) this.#tiles.get(stream.name).update(stream);
    document.getElementById("empty").hidden = streams.length > 0;
  }
}
