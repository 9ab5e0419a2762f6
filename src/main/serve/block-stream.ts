import { ignore } from "../../shared/async.js";
import type { BlockRef } from "../../shared/bytes.js";
import { encodeChunk, RESPONSE_CODES } from "../../shared/wire/chunks.js";
import { readSignedBlocks } from "../chain/reads/block-rows.js";
import type { Moment } from "../chain/reads/moment.js";

/** Runs a read against one fixed commit. */
export type ReadMoment = <T>(read: (moment: Moment) => Promise<T>) => Promise<T>;

/** A stream holds two pages at most, however slow its reader: about 3 MB of full-size blocks. */
const BLOCKS_PER_PAGE = 8;

/** A response chunk for each of `blocks` that has a proof. Each page is read while the last is sent. */
export async function* streamBlocks(
  read: ReadMoment,
  blocks: readonly BlockRef[],
): AsyncGenerator<Uint8Array> {
  const readPage = (first: number): Promise<Buffer[][]> => {
    const page = blocks.slice(first, first + BLOCKS_PER_PAGE);
    const reading = read(({ reader, status }) =>
      readSignedBlocks(reader, page, status.servedFromSlot),
    );
    reading.catch(ignore);
    return reading;
  };
  let following: Promise<Buffer[][]> | undefined;
  for (let first = 0; first < blocks.length; first += BLOCKS_PER_PAGE) {
    const page = await (following ?? readPage(first));
    following =
      first + BLOCKS_PER_PAGE < blocks.length ? readPage(first + BLOCKS_PER_PAGE) : undefined;
    for (const parts of page) yield encodeChunk(RESPONSE_CODES.SUCCESS, parts);
  }
}
