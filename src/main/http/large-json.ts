import { ReadableStream } from "node:stream/web";
import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import type { Context } from "hono";
import pLimit from "p-limit";
import { joinTexts } from "../../shared/join-texts.js";

export const JSON_TYPE = "application/json";

/** Gathers a long text in pieces, and lets blocks and ticks have the thread between them. */
export async function gather(texts: Iterable<string>): Promise<Buffer[]> {
  const pieces: Buffer[] = [];
  for await (const piece of yieldBetweenPieces(joinTexts(texts))) pieces.push(piece);
  return pieces;
}

/** Yields to the event loop between pieces, so that sending to many clients does not block it. */
async function* yieldBetweenPieces(pieces: Iterable<Buffer>): AsyncGenerator<Buffer> {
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

/**
 * Builds one answer at a time, which all waiting requests share. An answer is never older than its
 * request, and is started at least `gapMs` after the one before.
 */
export function shareAnswer(build: () => Promise<Buffer[]>, gapMs = 0): () => Promise<Buffer[]> {
  const inTurn = pLimit(1);
  let next: Promise<Buffer[]> | undefined;
  let dueMs = 0;
  return () => {
    next ??= inTurn(async () => {
      if (dueMs > performance.now()) await sleep(dueMs - performance.now());
      dueMs = performance.now() + gapMs;
      next = undefined;
      return build();
    });
    return next;
  };
}
