// The large picture: two layers on either side of a divider, with one zoom and one position for both.

const MOST_ZOOM = 16;
const ZOOM_STEP = 2;
const KEY_STEP = 0.05;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Stage {
  element = document.getElementById("stage");
  #canvas = this.element.querySelector("canvas");
  #divider = document.getElementById("divider");
  #before = null;
  #after = null;
  #split = 0.5;
  #zoom = 1;
  /** The point of the picture in the middle of the stage, in fractions of its size. */
  #centre = { x: 0.5, y: 0.5 };
  #pointers = new Map();

  constructor() {
    new ResizeObserver(() => this.#draw()).observe(this.element);
    this.#listenToCanvas();
    this.#listenToDivider();
    document.getElementById("zoom-in").onclick = () => this.#zoomBy(ZOOM_STEP);
    document.getElementById("zoom-out").onclick = () => this.#zoomBy(1 / ZOOM_STEP);
    document.getElementById("zoom").onclick = () => this.#zoomBy(0);
  }

  get hasPicture() {
    return this.#after !== null;
  }

  /** The stage takes the bitmaps over. With no `before` there is no divider. */
  show(after = null, before = null) {
    this.#after?.close();
    this.#before?.close();
    [this.#after, this.#before] = [after, before];
    this.#draw();
  }

  reset() {
    [this.#zoom, this.#split] = [1, 0.5];
    this.show();
  }

  /** The picture's size on the page, in CSS pixels. */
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
    for (const [picture, left, right] of [[this.#before, 0, edge], [this.#after, edge, width]]) {
      if (!picture) continue;
      context.save();
      context.beginPath();
      context.rect(left, 0, right - left, height);
      context.clip();
      context.drawImage(picture, ...place);
      context.restore();
    }
    this.#divider.style.left = `${edge}px`;
    this.#divider.setAttribute("aria-valuenow", Math.round(100 * this.#split));
    this.element.classList.toggle("zoomed", this.#zoom > 1);
    document.getElementById("zoom").textContent = this.#zoom > 1 ? `${this.#zoom.toFixed(1)}×` : "Fit";
  }

  /** Zoom about `from`, and move that point to `to`. Both count from the middle of the stage. */
  #zoomBy(factor, from = { x: 0, y: 0 }, to = from) {
    if (!this.#after) return;
    const before = this.#size;
    this.#zoom = clamp(this.#zoom * factor, 1, MOST_ZOOM);
    const after = this.#size;
    for (const axis of "xy") this.#centre[axis] += from[axis] / before[axis] - to[axis] / after[axis];
    this.#draw();
  }

  #point(event) {
    const box = this.element.getBoundingClientRect();
    return { x: event.clientX - box.left - box.width / 2, y: event.clientY - box.top - box.height / 2 };
  }

  /** The middle of the fingers that are down, and how far apart they are. */
  get #grip() {
    const [first, second = first] = this.#pointers.values();
    const spread = Math.hypot(first.x - second.x, first.y - second.y) || 1;
    return { x: (first.x + second.x) / 2, y: (first.y + second.y) / 2, spread };
  }

  #listenToCanvas() {
    const canvas = this.#canvas;
    canvas.onwheel = (event) => {
      event.preventDefault();
      // A pinch on a touchpad comes as a wheel with Ctrl, in smaller steps.
      this.#zoomBy(2 ** (-event.deltaY / (event.ctrlKey ? 60 : 300)), this.#point(event));
    };
    canvas.ondblclick = (event) => this.#zoomBy(this.#zoom > 1 ? 0 : 2 * ZOOM_STEP, this.#point(event));
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, this.#point(event));
    };
    canvas.onpointermove = (event) => {
      if (!this.#pointers.has(event.pointerId)) return;
      const from = this.#grip;
      this.#pointers.set(event.pointerId, this.#point(event));
      this.#zoomBy(this.#grip.spread / from.spread, from, this.#grip);
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
  }

  #listenToDivider() {
    const divider = this.#divider;
    const moveTo = (split) => {
      this.#split = clamp(split, 0, 1);
      this.#draw();
    };
    divider.onpointerdown = (event) => divider.setPointerCapture(event.pointerId);
    divider.onpointermove = (event) => {
      if (divider.hasPointerCapture(event.pointerId)) moveTo(0.5 + this.#point(event).x / this.element.clientWidth);
    };
    divider.onkeydown = (event) => {
      const step = { ArrowLeft: -KEY_STEP, ArrowRight: KEY_STEP, Home: -1, End: 1 }[event.key];
      if (!step) return;
      event.preventDefault();
      moveTo(this.#split + step);
    };
  }
}
