import { abortError, ignore } from "../../../../shared/async/promises.js";
import { type BlockRef, copyOf } from "../../../../shared/bytes.js";
import { pagesOf } from "../../../../shared/lists.js";
import type { ChunkPage } from "./block-chunks.js";
import { BULK_PAGE_BLOCKS } from "./shared-proofs.js";

export interface StreamOptions {
  /** Ends the stream, and releases at once the blocks that were read and not yet yielded. */
  readonly signal?: AbortSignal;
  /** Yields shared pages, each valid until the next is asked for, and not copies of chunks. */
  readonly isShared?: boolean;
  /** Reads larger pages, and further ahead, for a reader that is as fast as the disk. */
  readonly isBulk?: boolean;
}

/** However slow its reader, a stream holds the page that it sends, and the next with its stored proofs: 9 MB of real blocks. */
const BLOCKS_PER_PAGE = 16;
const PAGES_AHEAD = 1;
const BULK_PAGES_AHEAD = 4;

/** The response chunks of `blocks`. Pages are read while one is sent. */
export async function* streamBlocks(
  readPage: (blocks: readonly BlockRef[]) => Promise<ChunkPage>,
  blocks: readonly BlockRef[],
  { signal, isShared = false, isBulk = false }: StreamOptions = {},
): AsyncGenerator<Uint8Array> {
  const unread = [...pagesOf(blocks, isBulk ? BULK_PAGE_BLOCKS : BLOCKS_PER_PAGE)];
  const pagesAhead = isBulk ? BULK_PAGES_AHEAD : PAGES_AHEAD;
  const ahead: Promise<ChunkPage>[] = [];
  let current: ChunkPage | undefined;
  let dropping: Promise<unknown> | undefined;
  const readAhead = (): void => {
    for (const page of unread.splice(0, pagesAhead - ahead.length)) {
      const reading = readPage(page);
      reading.catch(ignore);
      ahead.push(reading);
    }
  };
  const releaseCurrent = (): void => {
    current?.buffer.release();
    current = undefined;
  };
  const drop = (): void => {
    // A reader of shared memory may still be using the page that it was given.
    if (!isShared) releaseCurrent();
    dropping ??= Promise.allSettled(
      ahead.splice(0).map(async (page) => (await page).buffer.release()),
    );
  };
  const requireWanted = (): void => {
    if (signal?.aborted) throw abortError(signal);
  };
  signal?.addEventListener("abort", drop);
  try {
    requireWanted();
    for (readAhead(); ahead.length > 0; releaseCurrent()) {
      current = await ahead.shift();
      requireWanted();
      readAhead();
      // A suspended generator keeps its variables alive, so it reaches the page through `current`.
      if (isShared && current && current.chunks.length > 0) yield joined(current);
      for (let at = 0; !isShared && current && at < current.chunks.length; at++)
        yield copyOf(current.chunks[at] as Buffer);
      requireWanted();
    }
  } finally {
    signal?.removeEventListener("abort", drop);
    releaseCurrent();
    drop();
    await dropping;
  }
}

function joined({ buffer, chunks }: ChunkPage): Buffer {
  const sizeBytes = chunks.reduce((sum, { length }) => sum + length, 0);
  return buffer.bytes.subarray(0, sizeBytes);
}
