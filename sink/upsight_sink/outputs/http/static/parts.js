// Small pieces that the grid and the detail page share.

export const fromTemplate = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);

/** As [figure, unit]. */
export function bitRate(bytesPerSecond) {
  const bits = 8 * bytesPerSecond;
  const [size, unit] = Math.abs(bits) < 1e6 ? [1e3, "kbit/s"] : [1e6, "Mbit/s"];
  return [(bits / size).toFixed(size > 1e3 && Math.abs(bits) < 1e8 ? 1 : 0), unit];
}

export const frameRate = (fps) => [fps.toFixed(fps && fps < 10 ? 1 : 0), "fps"];

export const delay = (ms) => (ms < 1000 ? [ms.toFixed(0), "ms"] : [(ms / 1000).toFixed(1), "s"]);

function span(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

/** Why a stream that is not online shows no picture, as [title, explanation]. */
export function absence(stream) {
  if (stream.unreachable) return ["No signal", "The sink is out of reach"];
  if (stream.silent_seconds == null) return ["Offline", "No frame has come yet"];
  return ["Offline", `Last frame ${span(stream.silent_seconds)} ago`];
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
