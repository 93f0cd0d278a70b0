// The overview: a live tile for each stream.

import { bitRate, codecName, delay, dimensions, frameRate } from "./format.js";
import { hasFrames, healthOf, outage } from "./health.js";
import { byId, fromTemplate, plot, setHealth, setNotice } from "./widgets.js";

const SPARK_SAMPLES = 30;
const byName = new Intl.Collator(undefined, { numeric: true }).compare;

function factsOf({ codec, sent_size, bytes_per_second, fps, latency_ms }) {
  const figures = [bitRate(bytes_per_second), frameRate(fps), latency_ms === null ? [] : delay(latency_ms)];
  return [`${codecName(codec)} ${dimensions(sent_size)}`, ...figures.map((figure) => figure.join(" "))];
}

class Tile {
  element = fromTemplate("tile");
  onScreen = false;
  #screen = this.element.querySelector(".screen");
  #canvas = this.element.querySelector("canvas");
  #rates = [];
  #state;
  #hasImage = false;

  constructor(stream) {
    this.stream = this.element.querySelector("h2").textContent = stream;
    this.element.href = `#${encodeURIComponent(stream)}`;
  }

  get hasFrames() {
    return hasFrames(this.#state);
  }

  update(state) {
    this.#state = state;
    this.#hasImage &&= this.hasFrames;
    this.#cover();
    setHealth(this.element, healthOf(state));
    const isLive = state.online && !state.unreachable;
    const facts = isLive ? factsOf(state) : [];
    this.element.querySelectorAll(".facts span").forEach((fact, index) => (fact.textContent = facts[index] ?? ""));
    this.#rates = [...this.#rates.slice(1 - SPARK_SAMPLES), isLive ? state.fps : null];
    plot(this.element.querySelector(".plot"), this.#rates);
  }

  query() {
    return { width: Math.ceil(this.#screen.clientWidth * devicePixelRatio) || 1 };
  }

  show({ images: { enhanced } }) {
    if (!enhanced) return;
    Object.assign(this.#canvas, { width: enhanced.width, height: enhanced.height });
    this.#canvas.getContext("bitmaprenderer").transferFromImageBitmap(enhanced);
    this.#hasImage = true;
    this.#cover();
  }

  #cover() {
    if (!this.hasFrames) setNotice(this.#screen, outage(this.#state));
    else setNotice(this.#screen, this.#hasImage ? null : ["", "Waiting for a frame"]);
  }
}

export class Grid {
  #element = byId("grid");
  #tiles = new Map();
  #observer = new IntersectionObserver((entries) => {
    const seen = new Map(entries.map((entry) => [entry.target, entry.isIntersecting]));
    for (const tile of this.#tiles.values()) tile.onScreen = seen.get(tile.element) ?? tile.onScreen;
  });

  /** Tiles that are scrolled away cost nothing. */
  viewers() {
    return [...this.#tiles.values()].filter((tile) => tile.onScreen && tile.hasFrames);
  }

  tileOf(name) {
    return this.#tiles.get(name)?.element;
  }

  /** A tile that stays is never moved, since that would take the keyboard's focus from it. */
  update(streams) {
    for (const [name, { element }] of this.#tiles) {
      if (streams.has(name)) continue;
      this.#tiles.delete(name);
      this.#observer.unobserve(element);
      element.remove();
    }
    [...streams.keys()].sort(byName).forEach((name, place) => {
      if (!this.#tiles.has(name)) this.#add(new Tile(name), place);
      this.#tiles.get(name).update(streams.get(name));
    });
  }

  #add(tile, place) {
    this.#tiles.set(tile.stream, tile);
    this.#element.insertBefore(tile.element, this.#element.children[place] ?? null);
    this.#observer.observe(tile.element);
  }
}
