import { genesisAnchor } from "../../../src/main/engine/genesis/anchor.js";
import type { Genesis } from "../../../src/main/engine/genesis/genesis-file.js";
import { PROOF_RETENTION_SLOTS } from "../../../src/main/engine/store/schema.js";
import {
  attestationOf,
  BlockBuilder,
  type BuiltBlock,
} from "../../../src/main/testing/generate/block-builder.js";
import { generateChain } from "../../../src/main/testing/generate/generate-chain.js";
import type { Random } from "../../../src/main/testing/generate/random.js";
import { type Root, refOf } from "../../../src/shared/bytes.js";
import { HEADER } from "../../../src/shared/ssz/block-bytes.js";
import { SignedAggregatedAttestation, SignedBlock } from "../../../src/shared/ssz/containers.js";
import { isJustifiable } from "../../../src/shared/transition/attestations.js";
import type { PostState } from "../../../src/shared/transition/post-state.js";
import { chance, pick, withFlip } from "./cases.js";
import { type ReferenceBlock, ReferenceChain } from "./reference/chain.js";

type Action =
  | { kind: "blocks"; blocks: Uint8Array[] }
  | { kind: "aggregate"; ssz: Uint8Array }
  | { kind: "tick"; hasProposal: boolean }
  | { kind: "reserve"; validator: number; slot: number }
  | { kind: "flush" };

/** An input, with the clock at that moment and what the straightforward implementation made of it. */
export type Step = Action & {
  interval: number;
  refusal: string | undefined;
  pointers: ReturnType<typeof pointersOf>;
};

export interface Shape {
  readonly slots: number;
  /** Starts from a checkpoint, and backfills below it. */
  readonly fromCheckpoint?: boolean;
  /** Ends a day later, which prunes the first proofs. */
  readonly prunes?: boolean;
  /** The sizes that a proof may have. */
  readonly proofBytes?: readonly number[];
}

const TRUNK_SLOTS = 4;
const STATE_ROOT_AT = 8 + HEADER.stateRoot;

const pointersOf = ({ head, justified, finalized, safeTarget }: ReferenceChain) => ({
  head: refOf(head),
  justified: refOf(justified),
  finalized: refOf(finalized),
  safeTarget: refOf(safeTarget),
});

function refusalOf(apply: () => unknown): string | undefined {
  try {
    apply();
    return undefined;
  } catch (error) {
    if (typeof (error as { code?: unknown }).code !== "string") throw error;
    return (error as { code: string }).code;
  }
}

/** A random tree of blocks, with votes, ticks, reservations and some bad input among them. */
export class Scenario {
  readonly genesis: Genesis;
  readonly checkpoint: { state: Uint8Array } | undefined;
  readonly reference: ReferenceChain;
  readonly steps: Step[] = [];
  readonly firstInterval: number;
  readonly #random: Random;
  readonly #proofBytes: readonly number[];
  readonly #builder: BlockBuilder;
  readonly #states = new Map<Root, PostState>();

  constructor(
    random: Random,
    { slots, fromCheckpoint, prunes, proofBytes = [1, 40, 5000] }: Shape,
  ) {
    this.#proofBytes = proofBytes;
    this.#random = random;
    this.genesis = generateChain({ slots: 1, validators: random.integer(3, 12) }).genesis;
    this.#builder = new BlockBuilder(this.genesis);
    this.#states.set(this.#builder.genesisState.block.root, this.#builder.genesisState);
    this.reference = new ReferenceChain(genesisAnchor(this.genesis).state);
    const trunk: Uint8Array[] = [];
    if (fromCheckpoint) {
      for (let slot = 1; slot <= TRUNK_SLOTS; slot++) {
        trunk.push(this.#build(this.reference.head, slot, true).ssz);
        this.reference.addBlock(SignedBlock.deserialize(trunk.at(-1)!).block);
      }
      this.checkpoint = { state: this.reference.head.state.serialize() };
      this.reference = new ReferenceChain(this.checkpoint.state);
    }
    this.firstInterval = this.reference.interval;

    let slot = this.reference.head.slot;
    for (const last = slot + slots; slot < last; ) {
      slot += random.integer(1, 3) === 3 ? random.integer(2, 4) : 1;
      this.#playSlot(slot);
      if (trunk.length > 0) this.#record({ kind: "blocks", blocks: trunk.splice(-2) });
    }
    if (prunes) this.#passADay(slot);
  }

  #record(action: Action, refusal?: string): void {
    const { reference } = this;
    this.steps.push({
      ...action,
      refusal,
      interval: reference.interval,
      pointers: pointersOf(reference),
    });
  }

  #tick(interval: number, hasProposal = false): void {
    this.reference.tick(interval, hasProposal);
    this.#record({ kind: "tick", hasProposal });
  }

  #recentBlock(): ReferenceBlock {
    return pick(this.#random, [...this.reference.blocks.values()].slice(-6));
  }

  #voteFor(head: ReferenceBlock, slot: number, turnout: number) {
    const { justified, finalized, validatorCount } = this.#states.get(head.root)!;
    let target = head;
    while (
      target.parent &&
      target.slot > finalized.slot &&
      !isJustifiable(target.slot, finalized.slot)
    )
      target = target.parent;
    const voters = Array.from({ length: validatorCount }, () => chance(this.#random, turnout));
    voters[this.#random.integer(0, validatorCount - 1)] = true;
    return attestationOf(
      { slot, head, target, source: head.slot === 0 ? head : justified },
      voters,
    );
  }

  #build(parent: ReferenceBlock, slot: number, isHealthy: boolean): BuiltBlock {
    const random = this.#random;
    const votes = [this.#voteFor(parent, slot - 1, isHealthy ? 1 : pick(random, [0, 0.4, 1]))];
    const other = this.#recentBlock();
    if (!isHealthy && other.slot < slot && chance(random, 0.3))
      votes.push(this.#voteFor(other, slot, 0.5));
    const proof = random.bytes(pick(random, this.#proofBytes));
    const block = this.#builder.build(this.#states.get(parent.root)!, slot, votes, proof);
    this.#states.set(block.root, block.state);
    return block;
  }

  /** A branch from `parent` that ends at `slot`, now and then with a wrong state root at its tip. */
  #addBranch(parent: ReferenceBlock, slot: number, isHealthy = false): void {
    const random = this.#random;
    const blocks: Uint8Array[] = [];
    let tip: ReferenceBlock | undefined = parent;
    let refusal: string | undefined;
    for (let at = Math.max(parent.slot + 1, isHealthy ? slot : slot - 2); tip && at <= slot; at++) {
      if (at < slot && chance(random, 0.4)) continue;
      let { ssz } = this.#build(tip, at, isHealthy);
      if (at === slot && !isHealthy && chance(random, 0.1))
        ssz = withFlip(random, ssz, STATE_ROOT_AT + random.integer(0, 31));
      blocks.push(ssz);
      refusal = refusalOf(() => {
        tip = this.reference.addBlock(SignedBlock.deserialize(ssz).block);
      });
      if (refusal) break;
    }
    if (blocks.length > 0) this.#record({ kind: "blocks", blocks }, refusal);
  }

  aggregateFor(head: ReferenceBlock, slot: number) {
    const { aggregationBits, data } = this.#voteFor(head, slot, 0.75);
    const message = {
      data,
      proof: { participants: aggregationBits, proof: this.#random.bytes(8) },
    };
    return { message, ssz: SignedAggregatedAttestation.serialize(message) };
  }

  #addAggregate(slot: number): void {
    const { message, ssz } = this.aggregateFor(this.#recentBlock(), slot);
    this.#record(
      { kind: "aggregate", ssz },
      refusalOf(() => this.reference.addAggregate(message)),
    );
  }

  #playSlot(slot: number): void {
    const random = this.#random;
    this.#tick(5 * slot, chance(random, 0.5));
    this.#addBranch(this.reference.head, slot);
    if (chance(random, 0.5)) this.#addBranch(this.#recentBlock(), slot);
    while (chance(random, 0.5)) this.#addAggregate(slot);
    if (chance(random, 0.4))
      this.#record({ kind: "reserve", validator: random.integer(0, 2), slot });
    if (chance(random, 0.5)) this.#tick(5 * slot + random.integer(1, 4));
    if (chance(random, 0.2)) this.#addAggregate(slot);
    if (chance(random, 0.1)) this.#record({ kind: "flush" });
  }

  /** Pruning waits for finality, so healthy slots come first. */
  #passADay(lastSlot: number): void {
    for (let slot = lastSlot + 1; this.reference.finalized.slot < TRUNK_SLOTS + 2; slot++) {
      this.#tick(5 * slot);
      this.#addBranch(this.reference.head, slot, true);
    }
    const { slot: cutoff } = this.reference.finalized;
    for (const slot of [cutoff - 3, cutoff].map((at) => at + PROOF_RETENTION_SLOTS)) {
      this.#tick(5 * slot);
      this.#addBranch(this.reference.head, slot, true);
    }
  }
}
