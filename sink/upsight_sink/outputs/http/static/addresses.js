// Addresses and commands to copy.

import { addressOf } from "./sink.js";
import { byId, fromTemplate } from "./widgets.js";

const CONFIRM_MS = 2000;

function copyable([label, text]) {
  const row = fromTemplate("copyable");
  const [name, code, button] = row.children;
  [name.textContent, code.textContent] = [label, text];
  button.setAttribute("aria-description", label);
  button.onclick = () => {
    getSelection().selectAllChildren(code);
    // Not navigator.clipboard, which a page lacks over plain HTTP.
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), CONFIRM_MS);
  };
  return row;
}

/** Rows are [label, text]. While they stay the same, so do the focus and the selection. */
function fill(list, rows) {
  const content = JSON.stringify(rows);
  if (list.dataset.content === content) return;
  list.dataset.content = content;
  list.replaceChildren(...rows.map(copyable));
}

export const showFirstNodeCommands = (sink) => fill(byId("first-node"), Object.entries(sink.first_node));

export function showAddresses(stream, sink) {
  const labels = {
    ts: "H.264 in MPEG-TS",
    rtsp: "RTSP",
    mjpeg: "MJPEG",
    snapshot: "Snapshot",
    zeromq: sink.subscribers_need_key ? "Subscribers, with a viewer's key" : "Subscribers",
  };
  // A proxy may serve the sink under a path of its own.
  const inFull = (place) => (place.startsWith("/") ? addressOf(`.${place}`) : place);
  fill(byId("addresses"), Object.entries(stream.outputs).map(([name, place]) => [labels[name] ?? name, inFull(place)]));
  byId("password-note").hidden = !sink.has_password;
}
