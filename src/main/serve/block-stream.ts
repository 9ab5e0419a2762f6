import { pMapIterable } from "p-map";
import type { BlockRef } from "../../shared/bytes.js";
import { pagesOf } from "../../shared/pages.js";
import { encodeChunk, RESPONSE_CODES } from "../../shared/wire/chunks.js";
import { readSignedBlocks } from "../chain/reads/block-rows.js";
import type { Moment } from "../chain/reads/moment.js";

/** Runs a read against one fixed commit. */
export type ReadMoment = <T>(read: (moment: Moment) => Promise<T>) => Promise<T>;

/** However slow its reader, a stream holds one page more than it reads ahead: 6 MB of real blocks. */
const BLOCKS_PER_PAGE = 8;
const PAGES_AHEAD = 3;

/** A response chunk for each of `blocks` that has a proof. Pages are read while one is sent. */
export async function* streamBlocks(
  read: ReadMoment,
  blocks: readonly BlockRef[],
): AsyncGenerator<Uint8Array> {
  const readPage = (page: BlockRef[]): Promise<Buffer[][]> =>
    read(({ reader, status }) => readSignedBlocks(reader, page, status.servedFromSlot));
  for await (const page of pMapIterable(pagesOf(blocks, BLOCKS_PER_PAGE), readPage, {
    concurrency: PAGES_AHEAD,
  })) {
    for (const parts of page) yield encodeChunk(RESPONSE_CODES.SUCCESS, parts);
  }
}
