// The large image: two layers on either side of a divider, with one zoom and one position for both.

import { byId } from "./widgets.js";

const MOST_ZOOM = 16;
const ZOOM_STEP = 2;
/** How far an arrow key moves the divider, and the image, as a share of the stage. */
const SPLIT_STEP = 0.05;
const PAN_STEP = 0.1;
const PAN_KEYS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const ZOOM_KEYS = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP, 0: 0 };
const SPLIT_KEYS = { ArrowLeft: -SPLIT_STEP, ArrowRight: SPLIT_STEP, Home: -1, End: 1 };
const MIDDLE = { x: 0, y: 0 };

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Stage {
  element = byId("stage");
  #canvas = this.element.querySelector("canvas");
  #divider = byId("divider");
  #before = null;
  #after = null;
  #split = 0.5;
  #zoom = 1;
  /** The point of the image in the middle of the stage, in fractions of its size. */
  #centre = { x: 0.5, y: 0.5 };
  #pointers = new Map();
  #isDraggingDivider = false;

  constructor() {
    new ResizeObserver(() => this.#draw()).observe(this.element);
    this.#listenToPointers();
    this.element.onkeydown = (event) => this.#press(event);
    byId("zoom-in").onclick = () => this.#zoomBy(ZOOM_STEP);
    byId("zoom-out").onclick = () => this.#zoomBy(1 / ZOOM_STEP);
    byId("zoom").onclick = () => this.#zoomBy(0);
  }

  get hasImage() {
    return this.#after !== null;
  }

  /** With no `before` there is no divider. */
  show(after = null, before = null) {
    [this.#after, this.#before] = [after, before];
    this.#draw();
  }

  reset() {
    [this.#zoom, this.#split] = [1, 0.5];
    this.show();
  }

  /** The image's size on the page, in CSS pixels. */
  get #size() {
    const { width, height } = this.#after;
    const fit = Math.min(this.element.clientWidth / width, this.element.clientHeight / height);
    return { x: width * fit * this.#zoom, y: height * fit * this.#zoom };
  }

  #draw() {
    const { clientWidth: width, clientHeight: height } = this.element;
    const pixels = { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) };
    if (this.#canvas.width !== pixels.width || this.#canvas.height !== pixels.height) Object.assign(this.#canvas, pixels);
    const context = this.#canvas.getContext("2d");
    context.reset();
    this.#divider.hidden = !this.#before;
    this.element.classList.toggle("zoomed", this.#zoom > 1);
    byId("zoom").textContent = this.#zoom > 1 ? `${this.#zoom.toFixed(1)}×` : "Fit";
    if (!this.#after || !width) return;

    const size = this.#size;
    for (const [axis, room] of [["x", width], ["y", height]]) {
      const margin = Math.min(0.5, room / size[axis] / 2);
      this.#centre[axis] = clamp(this.#centre[axis], margin, 1 - margin);
    }
    const place = [width / 2 - this.#centre.x * size.x, height / 2 - this.#centre.y * size.y, size.x, size.y];
    context.scale(devicePixelRatio, devicePixelRatio);
    // Both sides get the browser's best interpolation: blocky pixels would flatter the enhancement.
    context.imageSmoothingQuality = "high";
    const edge = this.#before ? Math.round(this.#split * width) : 0;
    for (const [image, left, right] of [[this.#before, 0, edge], [this.#after, edge, width]]) {
      if (!image) continue;
      context.save();
      context.beginPath();
      context.rect(left, 0, right - left, height);
      context.clip();
      context.drawImage(image, ...place);
      context.restore();
    }
    this.#divider.style.left = `${edge}px`;
    this.#divider.setAttribute("aria-valuenow", Math.round(100 * this.#split));
  }

  /** Zoom about `from`, and move that point to `to`. Both count from the middle of the stage. */
  #zoomBy(factor, from = MIDDLE, to = from) {
    if (!this.#after) return;
    const before = this.#size;
    this.#zoom = clamp(this.#zoom * factor, 1, MOST_ZOOM);
    const after = this.#size;
    for (const axis of "xy") this.#centre[axis] += from[axis] / before[axis] - to[axis] / after[axis];
    this.#draw();
  }

  #splitBy(step) {
    this.#split = clamp(this.#split + step, 0, 1);
    this.#draw();
  }

  #point(event) {
    const box = this.element.getBoundingClientRect();
    return { x: event.clientX - box.left - box.width / 2, y: event.clientY - box.top - box.height / 2 };
  }

  /** The middle of the fingers that are down, and how far apart they are. */
  get #gesture() {
    const [first, second = first] = this.#pointers.values();
    const spread = Math.hypot(first.x - second.x, first.y - second.y) || 1;
    return { x: (first.x + second.x) / 2, y: (first.y + second.y) / 2, spread };
  }

  /** On the whole stage, so that the divider takes nothing from the image but a drag with one pointer. */
  #listenToPointers() {
    const stage = this.element;
    stage.onwheel = (event) => {
      if (!this.#after) return;
      event.preventDefault();
      // A pinch on a touchpad comes as a wheel with Ctrl, in smaller steps.
      this.#zoomBy(2 ** (-event.deltaY / (event.ctrlKey ? 60 : 300)), this.#point(event));
    };
    stage.ondblclick = (event) => this.#zoomBy(this.#zoom > 1 ? 0 : 2 * ZOOM_STEP, this.#point(event));
    stage.onpointerdown = (event) => {
      if (event.button) return;
      this.#isDraggingDivider = !this.#pointers.size && this.#divider.contains(event.target);
      stage.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, this.#point(event));
    };
    stage.onpointermove = (event) => {
      if (!this.#pointers.has(event.pointerId)) return;
      const from = this.#gesture;
      this.#pointers.set(event.pointerId, this.#point(event));
      const to = this.#gesture;
      if (this.#isDraggingDivider) this.#splitBy((to.x - from.x) / stage.clientWidth);
      else this.#zoomBy(to.spread / from.spread, from, to);
    };
    stage.onpointerup = stage.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
  }

  #press(event) {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (target === this.#divider && key in SPLIT_KEYS) this.#splitBy(SPLIT_KEYS[key]);
    else if (key in ZOOM_KEYS) this.#zoomBy(ZOOM_KEYS[key]);
    else if (key in PAN_KEYS && this.#zoom > 1) {
      const [x, y] = PAN_KEYS[key].map((direction) => direction * PAN_STEP);
      this.#zoomBy(1, MIDDLE, { x: x * this.element.clientWidth, y: y * this.element.clientHeight });
    } else return;
    event.preventDefault();
  }
}
