// Small pieces of page that the grid and the close-up share.

export const byId = (id) => document.getElementById(id);

export const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);

/** Text that stays the same is left alone, so that it stays selected and a screen reader does not repeat it. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Colours a tile or the close-up, and fills in its status and cause. */
export function setHealth(element, { status, cause }) {
  element.dataset.status = status;
  setText(element.querySelector(".status"), status[0].toUpperCase() + status.slice(1));
  setText(element.querySelector(".cause"), cause);
}

/** Covers a screen with [title, explanation], or uncovers it. */
export function setNotice(screen, notice) {
  screen.classList.toggle("noticed", Boolean(notice));
  const [title, explanation] = screen.querySelector(".notice").children;
  [title.textContent, explanation.textContent] = notice ?? ["", ""];
}

/** A line from zero up, newest at the right, broken where a value is null. */
export function plot(svg, values) {
  const known = values.filter((value) => value !== null);
  const [bottom, top] = [Math.min(0, ...known), Math.max(0, ...known) * 1.15 || 1];
  const height = (value) => (100 * (top - value)) / (top - bottom);
  const runs = [[]];
  values.forEach((value, index) => {
    if (value === null) runs.push([]);
    else runs.at(-1).push([(100 * index) / Math.max(1, values.length - 1), height(value)]);
  });
  const drawn = runs.filter((run) => run.length);
  const outlines = {
    area: drawn.map((run) => `M${run[0][0]},${height(0)}L${run}V${height(0)}Z`),
    line: drawn.map((run) => `M${run[0]}L${run}`),
  };
  svg.setAttribute("viewBox", "0 0 100 100");
  svg.setAttribute("preserveAspectRatio", "none");
  svg.replaceChildren(
    ...Object.entries(outlines).map(([kind, pieces]) => {
      const path = document.createElementNS(svg.namespaceURI, "path");
      path.setAttribute("class", kind);
      path.setAttribute("d", pieces.join(""));
      return path;
    }),
  );
}
