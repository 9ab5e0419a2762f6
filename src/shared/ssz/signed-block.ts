import { type Block, SignedBlock } from "./containers.js";

/** The SSZ of a `SignedBlock`. An empty proof stands for one that is not known. */
export function signedBlockOf(block: Block, proof: Uint8Array = new Uint8Array()): Uint8Array {
  return SignedBlock.serialize({ block, proof: { proof } });
}
