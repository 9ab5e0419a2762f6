import { ReadableStream } from "node:stream/web";
import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import type { Type } from "@chainsafe/ssz";
import type { Context } from "hono";
import { accepts } from "hono/accepts";
import pLimit from "p-limit";
import { asBuffer } from "../../shared/bytes.js";
import { joinTexts, sszToJson } from "../../shared/ssz/json.js";

const JSON_TYPE = "application/json";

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

const SSZ = "application/octet-stream";

export const sendSsz = (c: Context, ssz: Uint8Array): Response =>
  c.body(ssz as Uint8Array<ArrayBuffer>, 200, { "Content-Type": SSZ });

/** SSZ, unless JSON is preferred. */
export async function sendContainer(
  c: Context,
  type: Type<unknown>,
  ssz: Uint8Array,
): Promise<Response> {
  c.header("Vary", "Accept");
  const wanted = accepts(c, { header: "Accept", supports: [SSZ, JSON_TYPE], default: SSZ });
  if (wanted === SSZ) return sendSsz(c, ssz);
  return sendJson(c, await gather(sszToJson(type, asBuffer(ssz))));
}
