// One stream, close up.

import { Panel } from "./panel.js";
import { absence, setNotice } from "./parts.js";
import { Stage } from "./stage.js";

const VIEWS = {
  enhanced: { missing: ["No picture", "The newest frame could not be decoded."] },
  reference: { label: "Reference", missing: ["No reference", "No sharp view was paired with this frame."] },
  depth: { label: "Depth", legend: ["far", "near"], missing: ["No depth", "The node sends no depth map."] },
  reference_use: {
    label: "Where the reference lent detail",
    legend: ["unused", "used"],
    missing: ["No map of the reference's use", "This frame had no reference, or its method cannot tell."],
  },
};
/** For a single frame without its reference, the last picture stays rather than flicker. */
const MISSING_MS = 1000;

const element = (id) => document.getElementById(id);
const sized = (label, size) => (size ? `${label} · ${size.width} × ${size.height}` : "");

function summary({ name, method, scale, guidance, references = [], width, height }) {
  if (!method) return width ? `${width} × ${height} · passed on as it was sent` : "";
  const placed = { matched: "matched from the pictures", depth: "placed by depth" }[guidance];
  const guides = references.map((guide) => (guide === name ? "its own sharp view" : guide)).join(" and ");
  return `${scale}× ${method} · ${placed ? `guided by ${guides}, ${placed}` : "no reference"}`;
}

export class Detail {
  stream = null;
  #stage = new Stage();
  #panel = new Panel();
  #buttons = [...element("views").children];
  #state = {};
  #view = "enhanced";
  #held = false;
  #lastShown = 0;
  #isMissing = false;
  #wishChanged;

  constructor(wishChanged) {
    this.#wishChanged = wishChanged;
    for (const button of this.#buttons) button.onclick = () => this.#choose(button.value);
    element("pause").onclick = () => this.#hold(!this.#held);
  }

  open(stream) {
    this.stream = element("name").textContent = stream;
    element("snapshot").href = `streams/${encodeURIComponent(stream)}.jpg`;
    element("mjpeg").href = `streams/${encodeURIComponent(stream)}.mjpg`;
    this.#stage.reset();
    this.#choose("enhanced");
  }

  viewers() {
    return this.#state.online && !this.#held ? [this] : [];
  }

  update(state) {
    this.#state = state;
    element("detail").classList.toggle("offline", !state.online);
    element("summary").textContent = summary(state);
    if (state.width) element("detail").style.setProperty("--ratio", state.width / state.height);
    this.#buttons[0].textContent = state.method ? "Compare" : "Picture";
    const views = state.views ?? {};
    for (const button of this.#buttons.slice(1)) {
      button.disabled = button.value !== this.#view && !(button.value.replace("_use", "") in views);
      button.title = button.disabled ? VIEWS[button.value].missing[1] : "";
    }
    if (!state.online && !this.#held) this.#stage.show();
    this.#panel.update(state);
    this.#cover();
  }

  wish() {
    return { view: this.#view, with_low: this.#view === "enhanced" };
  }

  show({ low, [this.#view]: picture }) {
    this.#isMissing = !picture && performance.now() - this.#lastShown > MISSING_MS;
    if (picture) {
      this.#lastShown = performance.now();
      const { label, legend } = VIEWS[this.#view];
      element("before").textContent = legend ? label : sized(label ?? "Camera", low ?? picture);
      element("after").textContent = low ? sized("Enhanced", picture) : "";
      this.#stage.show(picture, low);
    }
    this.#cover();
  }

  #choose(view) {
    [this.#view, this.#isMissing, this.#lastShown] = [view, false, performance.now()];
    for (const button of this.#buttons) button.setAttribute("aria-pressed", button.value === view);
    const [from, , to] = element("legend").children;
    [from.textContent, to.textContent] = VIEWS[view].legend ?? [];
    this.#stage.element.dataset.view = view;
    this.#stage.show();
    this.#hold(false);
  }

  #hold(held) {
    this.#held = held;
    element("pause").setAttribute("aria-pressed", held);
    this.#wishChanged();
    this.#cover();
  }

  #cover() {
    let notice = null;
    if (!this.#state.online && !this.#held) notice = absence(this.#state);
    else if (this.#isMissing) notice = VIEWS[this.#view].missing;
    else if (!this.#stage.hasPicture) notice = ["", "Waiting for a frame"];
    setNotice(this.#stage.element, notice);
  }
}
