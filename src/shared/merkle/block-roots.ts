import { type BlockRef, ROOT_BYTES, type Root, readRoot, readUint64 } from "../bytes.js";
import {
  type AttestationBytes,
  HEADER,
  readAttestations,
  splitSignedBlock,
} from "../ssz/block-bytes.js";
import { merkle } from "./batch-hasher.js";
import { bodyNode, headerNode } from "./roots.js";

export type BlockIdentity = BlockRef & { readonly parentRoot: Root };

/** Each `SignedBlock` may lack its proof. They are hashed together, and a malformed one throws after those before it. */
export function* identifyBlocks(blocks: Iterable<Buffer>): Generator<BlockIdentity> {
  const parsed: { prefix: Buffer; attestations: AttestationBytes[] }[] = [];
  let fault: unknown;
  try {
    for (const block of blocks) {
      const { prefix, body } = splitSignedBlock(block);
      parsed.push({ prefix, attestations: readAttestations(body) });
    }
  } catch (error) {
    fault = error;
  }
  const roots = merkle.roots((batch) =>
    parsed.map(({ prefix, attestations }) =>
      headerNode(batch, prefix, bodyNode(batch, attestations)),
    ),
  );
  yield* parsed.map(({ prefix }, at) => ({
    slot: readUint64(prefix, HEADER.slot),
    root: readRoot(roots, at * ROOT_BYTES),
    parentRoot: readRoot(prefix, HEADER.parentRoot),
  }));
  if (fault) throw fault;
}
