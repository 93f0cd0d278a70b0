// The close-up's frame: which view of it is shown, the pause, and the snapshot.

import { dimensions } from "./format.js";
import { hasFrames, outage, whyNoReference } from "./health.js";
import { Stage } from "./stage.js";
import { byId, setNotice } from "./widgets.js";

const VIEWS = {
  enhanced: { label: "Camera", missing: "No image" },
  reference: { label: "Reference", missing: "No reference" },
  depth: { legend: ["far", "near"], missing: "No depth" },
  reference_use: { legend: ["reference unused", "used"], missing: "No map of the reference's use" },
};
/** For a single frame that lacks the view, the last one stays rather than flicker. */
const MISSING_MS = 1000;

const sized = (label, image) => `${label} · ${dimensions([image.width, image.height])}`;

export class Player {
  stream = null;
  #stage = new Stage();
  #buttons = [...byId("views").children];
  #streams = new Map();
  #view = "enhanced";
  #frame = null;
  /** The views that were asked for with the frame. It lacks those of them that it has no image of. */
  #asked = [];
  #isPaused = false;
  #lastShown = 0;
  #queryChanged;

  constructor(queryChanged) {
    this.#queryChanged = queryChanged;
    for (const button of this.#buttons) button.onclick = () => this.#choose(button.value);
    byId("pause").onclick = () => this.#pause(!this.#isPaused);
    byId("snapshot").onclick = () => this.#download();
    this.#stage.element.addEventListener("keydown", (event) => {
      if (event.key !== " ") return;
      event.preventDefault();
      byId("pause").click();
    });
  }

  open(stream) {
    [this.stream, this.#view, this.#isPaused] = [stream, "enhanced", false];
    this.#stage.reset();
    this.#replace(null);
  }

  update(streams) {
    this.#streams = streams;
    const { method, views } = this.#state;
    this.#buttons[0].textContent = method ? "Compare" : "Image";
    for (const button of this.#buttons.slice(1)) button.classList.toggle("absent", !(button.value.replace("_use", "") in views));
    if (!this.#isPaused && !hasFrames(this.#state)) this.#replace(null);
    this.#render();
  }

  get wantsFrame() {
    if (!this.#state || !hasFrames(this.#state)) return false;
    return this.#views.some((view) => !this.#asked.includes(view)) || !this.#isPaused;
  }

  query() {
    return { views: this.#views, close_up: true, paused_on: this.#isPaused ? this.#frame.tag : null };
  }

  show(frame) {
    const isComplete = this.#view in frame.images;
    if (isComplete) this.#lastShown = performance.now();
    else if (!this.#isPaused && performance.now() - this.#lastShown < MISSING_MS && this.#stage.hasImage) return;
    this.#replace(frame);
    this.#render();
  }

  get #state() {
    return this.#streams.get(this.stream);
  }

  /** A pause fetches every view at once, since the sink keeps a frame only briefly. */
  get #views() {
    if (this.#isPaused) return [...Object.keys(VIEWS), "low"];
    return this.#view === "enhanced" ? ["enhanced", "low"] : [this.#view];
  }

  #replace(frame) {
    this.#stage.show();
    for (const image of Object.values(this.#frame?.images ?? {})) image.close();
    [this.#frame, this.#asked] = [frame, frame ? this.#views : []];
  }

  #choose(view) {
    this.#view = view;
    this.#queryChanged();
    this.#render();
  }

  #pause(isPaused) {
    this.#isPaused = isPaused;
    this.#queryChanged();
    this.update(this.#streams);
  }

  #download() {
    const time = this.#frame.capturedAt.toISOString().replaceAll(":", "");
    const link = document.createElement("a");
    link.download = `${this.stream}-${time}-${this.#view}.jpg`;
    link.href = URL.createObjectURL(this.#frame.jpegs[this.#view]);
    link.click();
    URL.revokeObjectURL(link.href);
  }

  #render() {
    const { label, legend } = VIEWS[this.#view];
    const image = this.#frame?.images[this.#view];
    const low = this.#view === "enhanced" && this.#state.method ? this.#frame?.images.low : undefined;
    this.#stage.show(image, low);
    this.#stage.element.dataset.view = this.#view;
    setNotice(this.#stage.element, image ? null : this.#notice());
    byId("before").textContent = image && label ? sized(label, low ?? image) : "";
    byId("after").textContent = image && low ? sized("Enhanced", image) : "";
    const [from, , to] = byId("legend").children;
    [from.textContent, to.textContent] = legend ?? ["", ""];
    byId("paused").textContent = this.#isPaused ? `Paused at ${this.#frame.capturedAt.toLocaleTimeString()}` : "";
    for (const button of this.#buttons) button.setAttribute("aria-pressed", button.value === this.#view);
    byId("pause").setAttribute("aria-pressed", this.#isPaused);
    byId("pause").disabled = !this.#frame;
    byId("snapshot").disabled = !image;
  }

  #notice() {
    if (this.#asked.includes(this.#view)) return [VIEWS[this.#view].missing, this.#whyMissing()];
    return hasFrames(this.#state) ? ["", "Waiting for a frame"] : outage(this.#state);
  }

  #whyMissing() {
    if (this.#view === "enhanced") return "This frame could not be decoded.";
    if (this.#view === "depth") return "The node sends no depth map.";
    const hasReference = this.#isPaused ? "reference" in this.#frame.images : "reference" in this.#state.views;
    if (!hasReference) return whyNoReference(this.#state, this.#streams);
    return this.#view === "reference" ? "This frame had none." : "Its method did not tell where it used this frame's reference.";
  }
}
