// Everything that the console asks of the sink.

const PATIENCE_MS = 10_000;

export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

// A hidden tab gets no animation frames, so it asks for nothing and the sink encodes nothing for it.
export const nextPaint = () => new Promise(requestAnimationFrame);

async function ask(path, options = {}) {
  // Not a relative address: fetch refuses those on a page that was opened with a password in its own.
  const address = new URL(path, location.origin + location.pathname);
  const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS), ...options });
  if (!response.ok) throw new Error(await response.text(), { cause: response.status });
  return response;
}

/** All streams, with the history of the one that is named, if any. */
export async function listStreams(name) {
  return (await ask(`api/streams?${new URLSearchParams(name ? { history: name } : {})}`)).json();
}

/** Keeps viewers supplied. A viewer has `stream`, `wish()` and `show({view: ImageBitmap})`. */
export class Feed {
  #viewers;
  #request = new AbortController();
  #tags = new Map();

  /** `viewers()` returns those that are on the screen. */
  constructor(viewers) {
    this.#viewers = viewers;
    this.#run();
  }

  /** The wishes have changed: ask again at once, even for frames that were already shown. */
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
    const wishes = [...viewers].map(([stream, viewer]) => ({
      stream,
      after: this.#tags.get(stream),
      ...viewer.wish(),
    }));
    const response = await ask("api/frames", {
      method: "POST",
      body: JSON.stringify({ wishes }),
      signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]),
    });
    return response.formData();
  }

  #show(form, viewers, signal) {
    const frames = JSON.parse(form.get("index")).map(async ({ stream, tag, views }, number) => {
      this.#tags.set(stream, tag);
      const decode = async (view) => [view, await createImageBitmap(form.get(`${number}.${view}`))];
      const pictures = Object.fromEntries(await Promise.all(views.map(decode)));
      if (!signal.aborted) viewers.get(stream).show(pictures);
    });
    return Promise.allSettled(frames);
  }
}
