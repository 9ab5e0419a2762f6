import { abortable, ignore } from "../../shared/async.js";
import { asVerityError, decodeError, VerityError } from "../../shared/errors.js";
import type { Metrics } from "../telemetry/metrics.js";
import type { Intake, Parcel } from "./parcel.js";
import { SlabFiller, type SlabShape, type UnfinishedChunk } from "./slab-filler.js";

/** A stream of bytes in pieces of any size. Each piece is copied before the next is asked for. */
export type ByteSource = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

export interface SplitParts extends SlabShape {
  readonly metrics: Metrics;
}

/**
 * A slab waits this long for its source, and then goes on with the whole blocks that it has. So an
 * idle or trickling source holds up neither those nor another import.
 */
const FILL_MS = 20;

async function* piecesOf(source: ByteSource): AsyncGenerator<Uint8Array> {
  for await (const piece of source) {
    if (!(piece instanceof Uint8Array))
      throw new VerityError("INVALID_ARGUMENT", `a source must yield bytes, not ${typeof piece}s`);
    if (piece.length > 0) yield piece;
  }
}

function settlesBy(promise: Promise<unknown>, deadlineMs: number): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, Math.max(0, deadlineMs - performance.now()), false);
    const settled = (): void => {
      clearTimeout(timer);
      resolve(true);
    };
    promise.then(settled, settled);
  });
}

/** Stage 1: finds the chunks of a response and places them in slabs. It ends with a stop, or none. */
export async function* split(
  source: ByteSource,
  parts: SplitParts,
  intake: Intake,
): AsyncGenerator<Parcel> {
  const pieces = piecesOf(source);
  let filler: SlabFiller | undefined;
  let deadlineMs = 0;
  let unfinished: UnfinishedChunk | undefined;
  let byteOffset = 0;

  function handOn(full: SlabFiller): Parcel {
    byteOffset = full.byteOffset;
    filler = undefined;
    return full.parcel();
  }

  async function* place(piece: Uint8Array): AsyncGenerator<Parcel> {
    for (let rest = piece; rest.length > 0; ) {
      if (!filler) {
        filler = new SlabFiller(await intake.takeSlab(), parts, byteOffset);
        deadlineMs = performance.now() + FILL_MS;
      }
      intake.signal.throwIfAborted();
      const startedMs = performance.now();
      rest = filler.fill(rest);
      parts.metrics.addStageTime("split", performance.now() - startedMs);
      if (filler.isFull) yield handOn(filler);
    }
  }

  try {
    for (;;) {
      const next = abortable(pieces.next(), intake.signal);
      // A source that is never late by itself can still be slow, so the deadline counts too.
      if (filler && (!(await settlesBy(next, deadlineMs)) || performance.now() > deadlineMs)) {
        unfinished = filler.unfinished();
        yield handOn(filler);
      }
      const { done, value } = await next;
      if (done) break;
      const ready = unfinished ? unfinished.add(value) : [value];
      if (!ready) continue;
      unfinished = undefined;
      for (const piece of ready) yield* place(piece);
    }
    if (unfinished ?? filler?.unfinished()) throw decodeError("the response ends inside a chunk");
    if (filler) yield handOn(filler);
  } catch (thrown) {
    const error = asVerityError(thrown, "SOURCE_FAILED", "cannot read the response");
    const stop = { error, byteOffset: filler?.byteOffset ?? byteOffset };
    yield filler?.parcel(stop) ?? { slab: Buffer.alloc(0), chunks: [], stop };
  } finally {
    // Not awaited: a stalled source would not answer this either.
    pieces.return(undefined).catch(ignore);
  }
}
