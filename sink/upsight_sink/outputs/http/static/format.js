// Figures as text. Those that a card shows are [figure, unit].

export function bitRate(bytesPerSecond) {
  const bits = 8 * bytesPerSecond;
  const [size, unit] = Math.abs(bits) < 1e6 ? [1e3, "kbit/s"] : [1e6, "Mbit/s"];
  const figure = bits / size;
  return [figure.toFixed(figure && Math.abs(figure) < 10 ? 1 : 0), unit];
}

export const frameRate = (fps) => [fps.toFixed(!fps || fps >= 10 ? 0 : fps < 0.1 ? 2 : 1), "fps"];

export const delay = (ms) => (ms < 1000 ? [ms.toFixed(0), "ms"] : [(ms / 1000).toFixed(1), "s"]);

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

export const dimensions = ([width, height]) => `${width} × ${height}`;

export const codecName = (codec) => ({ h264: "H.264", h265: "H.265", jpeg: "JPEG", png: "PNG" })[codec] ?? codec;
