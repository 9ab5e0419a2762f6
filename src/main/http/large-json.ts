import { ReadableStream } from "node:stream/web";
import { setImmediate } from "node:timers/promises";
import type { Context } from "hono";

export const JSON_TYPE = "application/json";

/** About a millisecond's work. */
const CHARACTERS_PER_TURN = 65_536;

/** Gathers a long text in pieces, and lets blocks and ticks have the thread between them. */
export async function gather(texts: Iterable<string>): Promise<Buffer[]> {
  const pieces: Buffer[] = [];
  let pending = "";
  for (const text of texts) {
    pending += text;
    if (pending.length < CHARACTERS_PER_TURN) continue;
    pieces.push(Buffer.from(pending));
    pending = "";
    await setImmediate();
  }
  return [...pieces, Buffer.from(pending)];
}

/** Yields to the event loop between pieces, so that sending to many clients does not block it. */
async function* yieldBetweenPieces(pieces: readonly Buffer[]): AsyncGenerator<Buffer> {
  for (const piece of pieces) {
    yield piece;
    await setImmediate();
  }
}

/** A `Response` copies a body that is given whole, but sends a stream's pieces as they are. */
export function sendJson(c: Context, pieces: readonly Buffer[]): Response {
  const sizeBytes = pieces.reduce((sum, { length }) => sum + length, 0);
  const headers = { "Content-Type": JSON_TYPE, "Content-Length": String(sizeBytes) };
  return c.body(ReadableStream.from(yieldBetweenPieces(pieces)), 200, headers);
}
