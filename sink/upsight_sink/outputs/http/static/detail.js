// One stream, close up.

import { showAddresses } from "./addresses.js";
import { healthOf } from "./health.js";
import { Panel } from "./panel.js";
import { Player } from "./player.js";
import { byId, setHealth, setText } from "./widgets.js";

function summary({ name, method, scale, guidance, references, width }) {
  if (!method) return width ? "Passed on as it was sent" : "";
  const aligned = { matched: "aligned by matching", depth: "aligned by depth" }[guidance];
  const sources = references.map((source) => (source === name ? "its own node" : source)).join(" and ");
  const done = scale > 1 ? `Enlarged ${scale}×` : "Restored";
  return `${done} by method “${method}”, with ${aligned ? `a reference from ${sources}, ${aligned}` : "no reference"}`;
}

export class Detail {
  #player;
  #panel = new Panel();

  constructor(queryChanged) {
    this.#player = new Player(queryChanged);
  }

  open(name) {
    byId("name").textContent = name;
    this.#player.open(name);
  }

  viewers() {
    return this.#player.wantsFrame ? [this.#player] : [];
  }

  /** `sink` is null while it does not answer. */
  update(streams, sink) {
    const stream = streams.get(this.#player.stream);
    setHealth(byId("detail"), healthOf(stream));
    setText(byId("summary"), summary(stream));
    byId("detail").style.setProperty("--ratio", stream.width ? stream.width / stream.height : 4 / 3);
    this.#player.update(streams);
    this.#panel.update(stream);
    if (sink) showAddresses(stream, sink);
  }
}
