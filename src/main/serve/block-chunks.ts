import type { BlockRef } from "../../shared/bytes.js";
import { present } from "../../shared/errors.js";
import { signedBlockStart } from "../../shared/ssz/block-bytes.js";
import { MultiMessageAggregate } from "../../shared/ssz/types.js";
import { chunkPrefix, encodeChunk, RESPONSE_CODES } from "../../shared/wire/chunks.js";
import { PlainFrames } from "../../shared/wire/plain-frames.js";
import { readBlockRows } from "../chain/reads/block-rows.js";
import type { Moment } from "../chain/reads/moment.js";
import { corruption, missingRow } from "../store/reader.js";
import { tables } from "../store/schema.js";

const EMPTY_PROOF = MultiMessageAggregate.serialize({ proof: new Uint8Array() });

/** What decoding the row would check, for a `MultiMessageAggregate` that lies in pieces. */
function checkForm(block: BlockRef, pieces: readonly Buffer[]): void {
  const sizeBytes = pieces.reduce((sum, { length }) => sum + length, 0);
  const start = Buffer.concat(pieces, Math.min(sizeBytes, EMPTY_PROOF.length));
  if (sizeBytes > MultiMessageAggregate.maxSize || !start.equals(EMPTY_PROOF))
    throw corruption(tables.proofs, block, "the value is no MultiMessageAggregate");
}

/** An anchor that was given as a state alone has no block to send. */
async function withBodies(
  { reader, status }: Moment,
  blocks: readonly BlockRef[],
): Promise<readonly BlockRef[]> {
  const { anchor, servedFromSlot } = status;
  const isAnchor = ({ root }: BlockRef): boolean => root === anchor.root;
  if (anchor.slot >= servedFromSlot || !blocks.some(isAnchor)) return blocks;
  if (await reader.get(tables.bodies, anchor.root)) return blocks;
  return blocks.filter((block) => !isAnchor(block));
}

/**
 * The response chunk of each block that has a proof. A proof is read straight into its frames, and
 * one pass over it gives both their checksums and the check of what was stored.
 */
export async function readChunks(
  moment: Moment,
  wanted: readonly BlockRef[],
  standsInForAnchors: boolean,
): Promise<Buffer[]> {
  const { reader, status } = moment;
  const blocks = await readBlockRows(reader, await withBodies(moment, wanted));
  const starts = blocks.map(({ header, body }) => signedBlockStart(header, body));
  const framed = new Map<number, PlainFrames>();
  const crcs = await reader.scatter(tables.proofs, blocks, (index, length) => {
    const start = present(starts[index], "a block");
    const prefix = chunkPrefix(RESPONSE_CODES.SUCCESS, start.length + length);
    const frames = new PlainFrames(prefix, start, length);
    framed.set(index, frames);
    return frames.gaps;
  });
  return blocks.flatMap((block, index) => {
    const frames = framed.get(index);
    if (frames) {
      checkForm(block, frames.gaps);
      return frames.finish(present(crcs[index], "the checksums"));
    }
    if (block.slot > 0 && block.slot >= status.servedFromSlot)
      throw missingRow(tables.proofs, block);
    if (!standsInForAnchors || (block.slot > 0 && block.root !== status.anchor.root)) return [];
    return encodeChunk(
      RESPONSE_CODES.SUCCESS,
      Buffer.concat([present(starts[index], "a block"), EMPTY_PROOF]),
    );
  });
}
