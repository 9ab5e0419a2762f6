import { abortError, ignore } from "../../shared/async.js";
import type { BlockRef } from "../../shared/bytes.js";
import { pagesOf } from "../../shared/pages.js";
import type { Moment } from "../chain/reads/moment.js";
import { readChunks } from "./block-chunks.js";

/** Runs a read against one fixed commit. */
export type ReadMoment = <T>(read: (moment: Moment) => Promise<T>) => Promise<T>;

export interface StreamOptions {
  /** Ends the stream, and lets go at once of the blocks that were read for it. */
  readonly signal?: AbortSignal;
  /** Sends genesis and the anchor with an empty proof if none is held, as peers expect by root. */
  readonly standsInForAnchors?: boolean;
}

/** However slow its reader, a stream holds one page more than it reads ahead: 6 MB of real blocks. */
const BLOCKS_PER_PAGE = 8;
const PAGES_AHEAD = 3;

/** A response chunk for each of `blocks` that has a proof. Pages are read while one is sent. */
export async function* streamBlocks(
  read: ReadMoment,
  blocks: readonly BlockRef[],
  { signal, standsInForAnchors = false }: StreamOptions = {},
): AsyncGenerator<Uint8Array> {
  const unread = [...pagesOf(blocks, BLOCKS_PER_PAGE)];
  // A suspended generator keeps its variables alive, so the blocks lie where an abort can reach them.
  const ahead: Promise<Buffer[]>[] = [];
  const ready: Buffer[] = [];
  const letGo = (): void => {
    ahead.length = ready.length = 0;
  };
  const readAhead = (): void => {
    for (const page of unread.splice(0, PAGES_AHEAD - ahead.length)) {
      const reading = read((moment) => readChunks(moment, page, standsInForAnchors));
      reading.catch(ignore);
      ahead.push(reading);
    }
  };
  const takePage = async (): Promise<void> => {
    ready.push(...((await ahead.shift()) ?? []));
    if (signal?.aborted) letGo();
    else readAhead();
  };
  signal?.addEventListener("abort", letGo);
  try {
    for (readAhead(); ahead.length + ready.length > 0 || signal?.aborted; ) {
      if (signal?.aborted) throw abortError(signal);
      const chunk = ready.shift();
      if (chunk) yield chunk;
      else await takePage();
    }
  } finally {
    signal?.removeEventListener("abort", letGo);
    await Promise.allSettled(ahead);
  }
}
