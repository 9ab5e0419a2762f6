import { type BlockRef, copyOf, type Root, readUint64 } from "../../../shared/bytes.js";
import { firstIntervalOf } from "../../../shared/clock.js";
import { INTERVALS_PER_SLOT } from "../../../shared/constants.js";
import { present } from "../../../shared/errors.js";
import type { VotePoints } from "../../../shared/ssz/attestation-data.js";
import { ATTESTATION_DATA, readCheckpoint } from "../../../shared/ssz/block-bytes.js";
import type { Checkpoints } from "../../../shared/ssz/state-bytes.js";
import type { BlockContent } from "../../../shared/transition/apply-block.js";
import { isJustifiable, supermajority } from "../../../shared/transition/attestations.js";
import type { PeerReport } from "../store/peer-reports.js";
import type { BlockNode, BlockTree } from "./block-tree.js";
import { LatestVotes, Vote } from "./latest-votes.js";
import { chooseHead, followVotes } from "./lmd-ghost.js";

const SAFE_TARGET_INTERVAL = 3;
const ACCEPT_VOTES_INTERVAL = 4;
/** The most blocks that an attestation target steps back from the head towards the safe target. */
const TARGET_LOOKBACK_BLOCKS = 3;

export interface Pointers {
  head: BlockNode;
  justified: BlockNode;
  finalized: BlockNode;
  safeTarget: BlockNode;
  interval: number;
}

/** The protocol's fork choice, in memory and free of I/O. */
export class ForkChoice implements Pointers {
  /** Replaced when the database moves to a checkpoint, so it is not to be kept. */
  tree: BlockTree;
  readonly validatorCount: number;
  readonly known: LatestVotes;
  readonly pending: LatestVotes;
  head: BlockNode;
  justified: BlockNode;
  finalized: BlockNode;
  safeTarget: BlockNode;
  interval: number;
  /** The head descends from one of these, of those that are stored and descend from `justified`. */
  headRestriction: readonly Root[] = [];
  #peerReports: readonly PeerReport[] = [];
  /** The `headRestriction` block that the head search started from, if the votes led elsewhere. */
  headStart: BlockNode | undefined;

  constructor(tree: BlockTree, validatorCount: number, pointers: Pointers) {
    this.tree = tree;
    this.validatorCount = validatorCount;
    this.known = new LatestVotes(validatorCount);
    this.pending = new LatestVotes(validatorCount);
    this.head = pointers.head;
    this.justified = pointers.justified;
    this.finalized = pointers.finalized;
    this.safeTarget = pointers.safeTarget;
    this.interval = pointers.interval;
  }

  get peerReports(): readonly PeerReport[] {
    return this.#peerReports;
  }

  /** Their heads replace `headRestriction`, from the next `updateHead` on. */
  set peerReports(reports: readonly PeerReport[]) {
    this.#peerReports = reports;
    this.headRestriction = reports.flatMap(({ head }) => head ?? []);
  }

  /** Starts anew from the anchor of `tree`. No vote so far can be for one of its blocks. */
  restart(tree: BlockTree): void {
    const { anchor } = tree;
    this.tree = tree;
    this.head = this.justified = this.finalized = this.safeTarget = anchor;
    this.headStart = undefined;
    this.interval = Math.max(this.interval, firstIntervalOf(anchor.slot));
    this.known.dropWhere(() => true);
    this.pending.dropWhere(() => true);
  }

  addBlock(block: BlockContent, { justified, finalized }: Checkpoints): BlockNode {
    const node = this.tree.add(block, this.tree.require(block.parentRoot));
    node.checkpoints = { justified, finalized };
    if (justified.slot > this.justified.slot) this.justified = this.tree.require(justified.root);
    // A child of the head is the next head if its votes only move down its own branch. That spares
    // a search whose cost grows with the number of distinct votes.
    let isVotedHead = node.parent === this.head && !this.headStart;
    for (const { data, voters } of block.attestations) {
      const head = this.#countedHead(data, block.slot);
      if (!head) continue;
      const replacedDepth = this.known.cast(new Vote(copyOf(data), head), voters);
      isVotedHead &&= replacedDepth <= head.depth && node.descendsFrom(head);
    }
    const finalizedBefore = this.finalized;
    this.updateHead(isVotedHead ? node : undefined);
    if (this.finalized.slot > finalizedBefore.slot) {
      this.known.dropWhere(this.isStale);
      this.pending.dropWhere(this.isStale);
    }
    return node;
  }

  /** A vote is stale if its head is at or below the finalized slot, or on another branch. */
  readonly isStale = (head: BlockNode): boolean =>
    head.slot <= this.finalized.slot || !head.descendsFrom(this.finalized);

  /** Finalized follows the head, so a reorg can move it backwards or sideways. */
  updateHead(voted = chooseHead(this.justified, this.known.support)): void {
    this.headStart = this.#startInsteadOf(voted);
    this.head = this.headStart ? chooseHead(this.headStart, this.known.support) : voted;
    const { slot } = this.#headCheckpoints().finalized;
    const finalized = this.head.atOrBefore(slot);
    if (finalized?.slot === slot) this.finalized = finalized;
  }

  acceptPendingVotes(): void {
    this.known.castEach(this.pending.byValidator());
    this.pending.dropWhere(() => true);
    this.updateHead();
  }

  /** Advances to `target`, and returns whether the pending votes were accepted on the way. */
  tick(target: number, hasProposal: boolean): boolean {
    let accepted = false;
    for (let steps = 0; this.interval < target; steps++) {
      // Within two slots the pending votes are gone and the safe target has settled, after which
      // intervals change nothing. So ten years cost the same as a minute.
      this.interval = steps < 2 * INTERVALS_PER_SLOT ? this.interval + 1 : target;
      const phase = this.interval % INTERVALS_PER_SLOT;
      if (phase === SAFE_TARGET_INTERVAL) {
        const minWeight = supermajority(this.validatorCount);
        this.safeTarget = followVotes(this.justified, this.pending.support, minWeight);
      }
      if (
        phase === ACCEPT_VOTES_INTERVAL ||
        (phase === 0 && hasProposal && this.interval === target)
      ) {
        this.acceptPendingVotes();
        accepted = true;
      }
    }
    return accepted;
  }

  /** Takes time back to `interval`, or as far as the anchor, after a clock that ran ahead. */
  rewind(interval: number): void {
    this.interval = Math.max(interval, firstIntervalOf(this.tree.anchor.slot));
  }

  /** What a validator attests to, given the head and the justified checkpoint of its post-state. */
  attestationPoints(head: BlockNode, justified: BlockRef): VotePoints {
    const { finalized, tree } = this;
    const floor = Math.max(this.safeTarget.slot, finalized.slot);
    let target = head;
    for (
      let steps = 0;
      steps < TARGET_LOOKBACK_BLOCKS && target.parent && target.slot > floor;
      steps++
    ) {
      target = target.parent;
    }
    while (
      target.parent &&
      target.slot > finalized.slot &&
      !isJustifiable(target.slot, finalized.slot)
    ) {
      target = target.parent;
    }
    // The anchor stands in for the zero root of genesis, and for a block that lies before it.
    const source = tree.get(justified.root) ?? tree.anchor;
    // A block can justify between two updates of the safe target, and so overtake it.
    return { head, source, target: target.slot < source.slot ? source : target };
  }

  /** The block to start the head search from, if the voted head is outside `headRestriction`. */
  #startInsteadOf(voted: BlockNode): BlockNode | undefined {
    if (this.headRestriction.length === 0) return undefined;
    const blocks = this.headRestriction
      .flatMap((root) => this.tree.get(root) ?? [])
      .filter((block) => block.descendsFrom(this.justified));
    const tips = blocks.filter((block) =>
      blocks.every((other) => other === block || !other.descendsFrom(block)),
    );
    if (tips.some((tip) => voted.descendsFrom(tip))) return undefined;
    return tips.sort((a, b) => b.slot - a.slot)[0];
  }

  /** The head of a vote inside a block, if that vote counts. */
  #countedHead(data: Buffer, blockSlot: number): BlockNode | undefined {
    if (readUint64(data, ATTESTATION_DATA.slot) > blockSlot) return undefined;
    const stated = readCheckpoint(data, ATTESTATION_DATA.head);
    const head = this.tree.get(stated.root);
    const posesAsFinal = stated.slot !== head?.slot && stated.slot <= this.finalized.slot;
    return posesAsFinal ? undefined : head;
  }

  #headCheckpoints(): Checkpoints {
    return present(this.head.checkpoints, "the head's checkpoints");
  }
}
