// How a stream is doing, in words.

import { duration } from "./format.js";

/** `status` is healthy, degraded, offline or, while the sink does not answer, unknown. */
export function healthOf(stream) {
  if (stream.unreachable) return { status: "unknown", cause: "The sink does not answer" };
  if (stream.online) return { status: stream.problem ? "degraded" : "healthy", cause: stream.problem ?? "" };
  return { status: "offline", cause: stream.problem?.replace(/^Offline: /, "") ?? whyOffline(stream) };
}

function whyOffline({ connected, silent_seconds: silence }) {
  if (connected) return "Its node is connected, but sends no frames";
  return silence === null ? "No node has connected yet" : "Its node has disconnected";
}

export const hasFrames = (stream) => stream.online && !stream.failing && !stream.unreachable;

/** What stands in place of the image while a stream has no frames, as [title, explanation]. */
export function outage(stream) {
  if (stream.unreachable) return ["No signal", ""];
  if (stream.online) return ["No image", "Frames arrive, but cannot be restored"];
  const silence = stream.silent_seconds;
  return ["Offline", silence === null ? "No frame since the sink started" : `Last frame ${duration(silence)} ago`];
}

export function whyNoReference(stream, streams) {
  const reasons = Object.keys(stream.unpaired).map((name) =>
    streams.get(name)?.online
      ? `${name} is online, but none of its frames was paired with this one.`
      : `Its reference ${name} is offline.`,
  );
  return reasons.join(" ") || "Its node sends none, and no other stream is set as its reference.";
}
