// Fork choice as the protocol words it: every head is found afresh, from all the votes.
import { type BlockRef, type Root, toHex } from "../../../../src/shared/bytes.js";
import { HISTORICAL_ROOTS_LIMIT, INTERVALS_PER_SLOT } from "../../../../src/shared/constants.js";
import { present } from "../../../../src/shared/errors.js";
import {
  AttestationData,
  type Block,
  BlockBody,
  BlockHeader,
  type SignedAggregatedAttestation,
  State,
} from "../../../../src/shared/ssz/containers.js";
import { expect, type StateView, transition, votersOf } from "./transition.js";

export interface ReferenceBlock extends BlockRef {
  readonly header: BlockHeader;
  readonly parent: ReferenceBlock | undefined;
  readonly children: ReferenceBlock[];
  /** The post-state. */
  readonly state: StateView;
}

export interface ReferenceVote {
  readonly slot: bigint;
  readonly root: Root;
  readonly head: ReferenceBlock;
  readonly ssz: Uint8Array;
}

export type Votes = (ReferenceVote | undefined)[];

const dataRootOf = (data: AttestationData): Root => toHex(AttestationData.hashTreeRoot(data));

function ancestorAt(block: ReferenceBlock, slot: number): ReferenceBlock {
  let ancestor = block;
  while (ancestor.parent && ancestor.slot > slot) ancestor = ancestor.parent;
  return ancestor;
}

const descends = (block: ReferenceBlock, ancestor: ReferenceBlock): boolean =>
  ancestorAt(block, ancestor.slot) === ancestor;

function cast(votes: Votes, validator: number, vote: ReferenceVote): void {
  const old = votes[validator];
  if (!old || vote.slot > old.slot || (vote.slot === old.slot && vote.root > old.root))
    votes[validator] = vote;
}

export class ReferenceChain {
  readonly blocks = new Map<Root, ReferenceBlock>();
  readonly known: Votes;
  readonly pending: Votes;
  head: ReferenceBlock;
  justified: ReferenceBlock;
  finalized: ReferenceBlock;
  safeTarget: ReferenceBlock;
  interval: number;

  /** Starts from the SSZ of a genesis or checkpoint state. */
  constructor(anchorState: Uint8Array) {
    const state = State.deserializeToViewDU(anchorState);
    const header = { ...state.latestBlockHeader.toValue(), stateRoot: state.hashTreeRoot() };
    const root = toHex(BlockHeader.hashTreeRoot(header));
    const anchor = {
      slot: Number(header.slot),
      root,
      header,
      parent: undefined,
      children: [],
      state,
    };
    this.blocks.set(root, anchor);
    this.head = this.justified = this.finalized = this.safeTarget = anchor;
    this.interval = anchor.slot * INTERVALS_PER_SLOT;
    this.known = Array.from({ length: state.validators.length }, () => undefined);
    this.pending = [...this.known];
  }

  /** Returns `undefined` for a block that is stored already, and throws the reason for a bad one. */
  addBlock(block: Block, currentSlot = Number.POSITIVE_INFINITY): ReferenceBlock | undefined {
    const { body, ...fields } = block;
    const header = { ...fields, bodyRoot: BlockBody.hashTreeRoot(body) };
    const root = toHex(BlockHeader.hashTreeRoot(header));
    if (this.blocks.has(root)) return undefined;

    const slot = Number(block.slot);
    const parent = this.blocks.get(toHex(block.parentRoot));
    expect(parent !== undefined, "UNKNOWN_PARENT_BLOCK");
    expect(slot - parent.slot <= HISTORICAL_ROOTS_LIMIT, "BLOCK_SLOT_GAP_TOO_LARGE");
    expect(slot <= currentSlot + 1, "BLOCK_TOO_FAR_IN_FUTURE");
    const dataRoots = body.attestations.map(({ data }) => dataRootOf(data));
    expect(new Set(dataRoots).size === dataRoots.length, "DUPLICATE_ATTESTATION_DATA");
    const voters = body.attestations.map(({ aggregationBits }) =>
      votersOf(aggregationBits, this.known.length),
    );
    expect(block.proposerIndex < this.known.length, "PROPOSER_INDEX_OUT_OF_RANGE");
    const state = transition(parent.state, block, header.bodyRoot, dataRoots);

    const added = { slot, root, header, parent, children: [], state };
    this.blocks.set(root, added);
    parent.children.push(added);
    if (state.latestJustified.slot > this.justified.slot) {
      this.justified = present(
        this.blocks.get(toHex(state.latestJustified.root)),
        "the justified block",
      );
    }
    body.attestations.forEach(({ data }, at) => {
      const headSlot = this.blocks.get(toHex(data.head.root))?.header.slot;
      const misstatesHead = data.head.slot !== headSlot && data.head.slot <= this.finalized.slot;
      if (data.slot <= block.slot && !misstatesHead)
        this.#vote(this.known, data, voters[at] ?? [], dataRoots[at]);
    });
    const finalizedSlot = this.finalized.slot;
    this.#updateHead();
    if (this.finalized.slot > finalizedSlot) this.#dropStaleVotes();
    return added;
  }

  addAggregate(
    { data, proof }: SignedAggregatedAttestation,
    currentInterval = this.interval,
  ): void {
    const [source, target, head] = [data.source, data.target, data.head].map(({ root }) =>
      this.blocks.get(toHex(root)),
    );
    expect(source !== undefined, "UNKNOWN_SOURCE_BLOCK");
    expect(target !== undefined, "UNKNOWN_TARGET_BLOCK");
    expect(head !== undefined, "UNKNOWN_HEAD_BLOCK");
    expect(data.source.slot <= data.target.slot, "SOURCE_AFTER_TARGET");
    expect(data.target.slot <= data.head.slot, "HEAD_OLDER_THAN_TARGET");
    expect(data.source.slot === source.header.slot, "SOURCE_SLOT_MISMATCH");
    expect(data.target.slot === target.header.slot, "TARGET_SLOT_MISMATCH");
    expect(data.head.slot === head.header.slot, "HEAD_SLOT_MISMATCH");
    expect(descends(target, source), "SOURCE_NOT_ANCESTOR_OF_TARGET");
    expect(descends(head, target), "TARGET_NOT_ANCESTOR_OF_HEAD");
    expect(descends(head, this.finalized), "HEAD_NOT_DESCENDANT_OF_FINALIZED");
    expect(data.slot >= data.head.slot, "ATTESTATION_SLOT_BEFORE_HEAD");
    expect(
      data.slot <= Math.floor((currentInterval + 1) / INTERVALS_PER_SLOT),
      "ATTESTATION_TOO_FAR_IN_FUTURE",
    );
    this.#vote(
      this.pending,
      data,
      votersOf(proof.participants, this.known.length, "VALIDATOR_NOT_IN_STATE"),
    );
  }

  tick(target: number, hasProposal = false): void {
    while (this.interval < target) {
      const phase = ++this.interval % INTERVALS_PER_SLOT;
      if (phase === 3)
        this.safeTarget = this.#walk(this.pending, Math.ceil((2 * this.known.length) / 3));
      if (phase === 4 || (phase === 0 && hasProposal && this.interval === target))
        this.acceptPendingVotes();
    }
  }

  acceptPendingVotes(): void {
    for (const [validator, vote] of this.pending.entries())
      if (vote) cast(this.known, validator, vote);
    this.pending.fill(undefined);
    this.#updateHead();
  }

  #vote(
    votes: Votes,
    data: AttestationData,
    voters: readonly number[],
    root = dataRootOf(data),
  ): void {
    const head = this.blocks.get(toHex(data.head.root));
    if (!head) return;
    const vote = { slot: data.slot, root, head, ssz: AttestationData.serialize(data) };
    for (const validator of voters) cast(votes, validator, vote);
  }

  #walk(votes: Votes, minWeight: number): ReferenceBlock {
    const byHead = new Map<ReferenceBlock, number>();
    for (const vote of votes) if (vote) byHead.set(vote.head, (byHead.get(vote.head) ?? 0) + 1);
    const weights = new Map<ReferenceBlock, number>();
    const weightOf = (block: ReferenceBlock): number => weights.get(block) ?? 0;
    for (const [head, count] of byHead) {
      for (
        let block = head;
        block.parent && block.slot > this.justified.slot;
        block = block.parent
      ) {
        weights.set(block, weightOf(block) + count);
      }
    }
    for (let block = this.justified; ; ) {
      const [best] = block.children
        .filter((child) => weightOf(child) >= minWeight)
        .sort((a, b) => weightOf(b) - weightOf(a) || (a.root < b.root ? 1 : -1));
      if (!best) return block;
      block = best;
    }
  }

  #updateHead(): void {
    this.head = this.#walk(this.known, 0);
    const slot = Number(this.head.state.latestFinalized.slot);
    const finalized = ancestorAt(this.head, slot);
    if (finalized.slot === slot) this.finalized = finalized;
  }

  #dropStaleVotes(): void {
    for (const votes of [this.known, this.pending]) {
      votes.forEach((vote, validator) => {
        const isStale =
          vote && (vote.head.slot <= this.finalized.slot || !descends(vote.head, this.finalized));
        if (isStale) votes[validator] = undefined;
      });
    }
  }
}
