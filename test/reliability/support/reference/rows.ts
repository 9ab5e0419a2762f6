import type { Operation } from "../../../../src/main/engine/backend/backend.js";
import { isSnapshotDue } from "../../../../src/main/engine/chain/state-snapshots.js";
import { tables } from "../../../../src/main/engine/store/schema.js";
import { WriteBatch } from "../../../../src/main/engine/store/tables.js";
import { asBuffer, toHex } from "../../../../src/shared/bytes.js";
import {
  Block,
  BlockBody,
  BlockHeader,
  MultiMessageAggregate,
  SignedBlock,
  StateDiff,
} from "../../../../src/shared/ssz/containers.js";
import { Layout } from "../../../../src/shared/ssz/layout.js";
import { type ReferenceBlock, ReferenceChain, type Votes } from "./chain.js";

export interface RowGroup {
  readonly operations: readonly Operation[];
  readonly owesSync: boolean;
}

const signedBlockLayout = new Layout(SignedBlock);

function diffOf({ state, header }: ReferenceBlock): Buffer {
  const diff = StateDiff.serialize({
    baseBlockRoot: header.parentRoot,
    slot: header.slot,
    latestJustified: state.latestJustified.toValue(),
    latestFinalized: state.latestFinalized.toValue(),
    justifiedSlots: state.justifiedSlots.toValue(),
    justificationsRoots: state.justificationsRoots.toValue(),
    justificationsValidators: state.justificationsValidators.toValue(),
  });
  return asBuffer(diff);
}

/** Checks blocks with the reference chain, and gathers the rows that the schema asks for. */
export class RowMaker {
  readonly chain: ReferenceChain;
  #batch = new WriteBatch();
  #owesSync = false;
  #writtenHead: ReferenceBlock;
  readonly #writtenVotes: Votes = [];

  constructor(anchorState: Uint8Array) {
    this.chain = new ReferenceChain(anchorState);
    this.#writtenHead = this.chain.head;
  }

  /** The proof's row is a view of `ssz`, not a copy. */
  addBlock(ssz: Buffer): void {
    const parts = signedBlockLayout.split(ssz);
    const block = Block.deserialize(parts.block);
    MultiMessageAggregate.deserialize(parts.proof, { reuseBytes: true });
    const { finalized } = this.chain;
    const added = this.chain.addBlock(block);
    if (!added?.parent) return;
    const batch = this.#batch;
    batch.put(tables.headers, added.root, asBuffer(BlockHeader.serialize(added.header)));
    batch.put(tables.bodies, added.root, asBuffer(BlockBody.serialize(block.body)));
    batch.put(tables.proofs, added, parts.proof);
    batch.put(tables.diffs, added.root, diffOf(added));
    if (isSnapshotDue(added.parent.slot, added.slot))
      batch.put(tables.snapshots, added.root, asBuffer(added.state.serialize()));
    batch.put(tables.stateRoots, toHex(block.stateRoot), added.root);
    batch.put(tables.parents, added, added.parent.root);
    this.#owesSync ||= this.chain.finalized !== finalized;
  }

  /** The rows since the last call, with only the last write to each vote and pointer. */
  takeGroup(): RowGroup {
    const batch = this.#batch;
    const { head, justified, finalized, known } = this.chain;
    const joining: ReferenceBlock[] = [];
    for (let from = this.#writtenHead, to = head; from !== to; ) {
      if (from.parent && from.slot >= to.slot) {
        batch.delete(tables.canonical, from.slot);
        from = from.parent;
      } else {
        joining.push(to);
        to = to.parent ?? from;
      }
    }
    for (const { slot, root } of joining.reverse()) batch.put(tables.canonical, slot, root);
    known.forEach((vote, validator) => {
      if (vote === this.#writtenVotes[validator]) return;
      if (vote) batch.put(tables.knownVotes, validator, asBuffer(vote.ssz));
      else batch.delete(tables.knownVotes, validator);
      this.#writtenVotes[validator] = vote;
    });
    batch.putMetadata("head", head.root);
    batch.putMetadata("latest_justified", justified);
    batch.putMetadata("latest_finalized", finalized);

    const group = { operations: batch.operations, owesSync: this.#owesSync };
    this.#batch = new WriteBatch();
    this.#owesSync = false;
    this.#writtenHead = head;
    return group;
  }
}
