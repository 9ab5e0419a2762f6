import { abortError, ignore } from "../../shared/async.js";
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

/** Stage 1: finds the chunks of a response and places them in slabs. It ends with a stop, or none. */
export async function* split(
  source: ByteSource,
  parts: SplitParts,
  intake: Intake,
): AsyncGenerator<Parcel> {
  const pieces = piecesOf(source);
  let filler: SlabFiller | undefined;
  let unfinished: UnfinishedChunk | undefined;
  let byteOffset = 0;
  // One timer for a slab and one listener in all, since a source may send a piece for every packet.
  let timer: NodeJS.Timeout | undefined;
  let isLate = false;
  let wake: (arrived: boolean) => void = ignore;
  const interrupt = (): void => {
    isLate = true;
    wake(false);
  };
  intake.signal.addEventListener("abort", interrupt, { once: true });

  function arrives(next: Promise<unknown>): Promise<boolean> {
    return new Promise((resolve) => {
      wake = resolve;
      const settled = (): void => resolve(true);
      next.then(settled, settled);
      if (isLate) resolve(false);
    });
  }

  function handOn(full: SlabFiller): Parcel {
    clearTimeout(timer);
    isLate = intake.signal.aborted;
    byteOffset = full.byteOffset;
    filler = undefined;
    return full.parcel();
  }

  try {
    for (;;) {
      const next = pieces.next();
      while (!(await arrives(next))) {
        if (!filler || intake.signal.aborted) throw abortError(intake.signal);
        unfinished = filler.unfinished();
        yield handOn(filler);
      }
      const { done, value } = await next;
      if (done) break;
      const ready = unfinished ? unfinished.add(value) : [value];
      if (ready) unfinished = undefined;
      for (let rest of ready ?? []) {
        while (rest.length > 0) {
          if (!filler) {
            filler = new SlabFiller(await intake.takeSlab(), parts, byteOffset);
            timer = setTimeout(interrupt, FILL_MS);
          }
          intake.signal.throwIfAborted();
          const startedMs = performance.now();
          rest = filler.fill(rest);
          parts.metrics.addStageTime("split", performance.now() - startedMs);
          if (filler.isFull) yield handOn(filler);
        }
      }
    }
    if (unfinished ?? filler?.unfinished()) throw decodeError("the response ends inside a chunk");
    if (filler) yield handOn(filler);
  } catch (thrown) {
    const error = asVerityError(thrown, "SOURCE_FAILED", "cannot read the response");
    const stop = { error, byteOffset: filler?.byteOffset ?? byteOffset };
    yield filler?.parcel(stop) ?? { slab: Buffer.alloc(0), chunks: [], stop };
  } finally {
    clearTimeout(timer);
    // Not awaited: a stalled source would not answer this either.
    pieces.return(undefined).catch(ignore);
  }
}
