// Everything that the console asks of the sink.

const TIMEOUT_MS = 10_000;
/** A sink that has been silent for this long no longer looks live, though its answer is still awaited. */
export const SILENCE_MS = 2000;

export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

// A hidden tab gets no animation frames, so it asks for nothing and the sink encodes nothing for it.
export const nextPaint = () => new Promise(requestAnimationFrame);

/** Of a path on the sink, in full and without a password. Fetch refuses a relative one on a page that has a password. */
export const addressOf = (path) => new URL(path, location.origin + location.pathname).href;

async function ask(path, options = {}) {
  const response = await fetch(addressOf(path), { signal: AbortSignal.timeout(TIMEOUT_MS), ...options });
  if (!response.ok) throw new Error(await response.text(), { cause: response.status });
  return response;
}

/** All streams, with the history of the one that is named, if any. */
export async function listStreams(name) {
  const response = await ask(`api/streams?${new URLSearchParams(name ? { history: name } : {})}`);
  if (response.headers.get("X-Loop-Age") * 1000 > SILENCE_MS) throw new Error("The sink hangs");
  return response.json();
}

/** How a first node joins it, and what its outputs ask of a client. */
export async function describeSink() {
  return (await ask("api/sink")).json();
}

/**
 * Keeps viewers supplied. A viewer has `stream`, `query()` and `show(frame)`.
 * A frame has `tag`, `capturedAt`, and for each view a blob in `jpegs` and a bitmap in `images`.
 */
export class Feed {
  #viewers;
  #request = new AbortController();
  #tags = new Map();

  /** `viewers()` returns those that are on the screen. */
  constructor(viewers) {
    this.#viewers = viewers;
    this.#run();
  }

  /** The queries have changed: ask again at once, even for frames that were already shown. */
  refresh() {
    this.#request.abort();
    this.#request = new AbortController();
    this.#tags.clear();
  }

  async #run() {
    let showing;
    for (;;) {
      await nextPaint();
      const viewers = new Map(this.#viewers().map((viewer) => [viewer.stream, viewer]));
      // A viewer that comes back starts afresh, since it may have let its image go.
      for (const stream of this.#tags.keys()) if (!viewers.has(stream)) this.#tags.delete(stream);
      const { signal } = this.#request;
      try {
        const form = viewers.size ? await this.#fetch(viewers, signal) : await sleep(100);
        await showing;
        // The next batch travels while this one is decoded.
        if (form && !signal.aborted) showing = this.#show(form, viewers, signal);
      } catch {
        if (!signal.aborted) await sleep(500);
      }
    }
  }

  async #fetch(viewers, signal) {
    const queries = [...viewers].map(([stream, viewer]) => ({
      stream,
      after: this.#tags.get(stream),
      ...viewer.query(),
    }));
    const response = await ask("api/frames", {
      method: "POST",
      body: JSON.stringify({ queries }),
      signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]),
    });
    return response.formData();
  }

  #show(form, viewers, signal) {
    const frames = JSON.parse(form.get("index")).map(async ({ stream, tag, captured_at, views }, number) => {
      this.#tags.set(stream, tag);
      const frame = { tag, capturedAt: new Date(1000 * captured_at), jpegs: {}, images: {} };
      const decode = async (view) => {
        frame.jpegs[view] = form.get(`${number}.${view}`);
        frame.images[view] = await createImageBitmap(frame.jpegs[view]);
      };
      await Promise.all(views.map(decode));
      if (!signal.aborted) viewers.get(stream).show(frame);
    });
    return Promise.allSettled(frames);
  }
}
