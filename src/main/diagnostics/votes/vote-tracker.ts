import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import { ignore } from "../../../shared/async/promises.js";
import { present } from "../../../shared/errors.js";
import { hasBit } from "../../../shared/ssz/bitlist.js";
import type { CommitSnapshot } from "../../engine/chain/reads/commit-snapshot.js";
import type { CommittedChain } from "../../engine/chain/reads/committed-chain.js";
import type { BlockNode } from "../../engine/fork-choice/block-tree.js";
import type { ForkChoice } from "../../engine/fork-choice/fork-choice.js";
import type { ChainAtSlot } from "../chain-at-slot.js";
import type { DiagnosticRecord } from "../record/diagnostic-record.js";
import { attestationsOf, RECENT_SLOTS, SeenVotes, slotOfVote, votersOfAny } from "./seen-votes.js";
import { addAllVotes, addLatestVotes, lastFinalizingSlot } from "./votes-in-blocks.js";

export interface VoteTrackerDeps {
  readonly forkChoice: ForkChoice;
  readonly committed: CommittedChain;
  /** Settles once every change that fork choice has seen is committed. */
  lastCommit(): Promise<void>;
  readonly record: DiagnosticRecord;
}

/** The page asks for one past slot several times, and so does each colleague who is sent its address. */
const MAX_PAST_TABLES = 4;

/** Gathers votes from the record, fork choice and blocks. It works on request, so imports pay nothing. */
export class VoteTracker {
  readonly #deps: VoteTrackerDeps;
  readonly #reads = pLimit(1);
  readonly #pastReads = pLimit(1);
  readonly #pastTables = new LRUCache<string, SeenVotes>({ max: MAX_PAST_TABLES });
  /** How many of the tree's blocks have had their votes added. The anchor may have no body. */
  #blocksRead = 1;
  #checkpointSlot = 0;

  constructor(deps: VoteTrackerDeps) {
    this.#deps = deps;
  }

  /** How many validators have a vote from `slot` or later. It reads nothing from disk. */
  countVotersSince(slot: number): number {
    this.#addCountedVotes();
    return this.#deps.record.seen.latest.filter((vote) => vote && vote.slot >= slot).length;
  }

  /** Brings the record's newest votes up to date with a commit, and passes that to `use`. */
  async read<T>(use: (commit: CommitSnapshot) => Promise<T>): Promise<T> {
    const { committed } = this.#deps;
    const commit = await this.#reads(() => this.#update());
    return committed.read(use, commit).finally(() => commit.release());
  }

  /** The votes as they stood in a past slot. Call it within `read`. */
  votesAt(chain: ChainAtSlot): Promise<SeenVotes> {
    const { commit, slot, head } = chain;
    const key = `${slot} ${head.root}`;
    return this.#pastReads(async () => {
      const seen = this.#pastTables.get(key) ?? (await this.#gatherPast(chain));
      // Votes and side blocks of the last slots may still come.
      if (slot < commit.status.head.slot - RECENT_SLOTS) this.#pastTables.set(key, seen);
      return seen;
    });
  }

  /** Returns the commit, held. */
  async #update(): Promise<CommitSnapshot> {
    const { forkChoice, lastCommit, committed, record } = this.#deps;
    await record.load();
    const uncounted = this.#addCountedVotes();
    const { anchor, size: blockCount } = forkChoice.tree;
    if (anchor.slot !== this.#checkpointSlot) this.#blocksRead = 1;
    this.#checkpointSlot = anchor.slot;
    // Fork choice runs ahead of what is committed. If the writer stops, reads go on without it.
    await lastCommit().catch(ignore);
    return committed.read(async (commit) => {
      if (blockCount > this.#blocksRead)
        await this.#addBlocks(commit, commit.nodes().slice(this.#blocksRead), uncounted);
      this.#blocksRead = blockCount;
      return commit.hold();
    });
  }

  /** Adds the votes that fork choice holds, and returns the validators that have none there. */
  #addCountedVotes(): number[] {
    const { forkChoice, record } = this.#deps;
    const { known, pending, validatorCount } = forkChoice;
    const votes = [known, pending].flatMap((it) => attestationsOf(it.byValidator()));
    for (const vote of votes) record.seen.add(vote);
    const counted = votersOfAny(votes, validatorCount);
    return [...record.seen.latest.keys()].filter((validator) => !hasBit(counted, validator));
  }

  /** Adds what fork choice no longer holds: all votes of the last slots, and the latest of each of `uncounted`. */
  async #addBlocks(
    commit: CommitSnapshot,
    blocks: readonly BlockNode[],
    uncounted: readonly number[],
  ): Promise<void> {
    const { seen } = this.#deps.record;
    const recentFrom = commit.status.head.slot - RECENT_SLOTS;
    const recent = blocks.filter(({ slot }) => slot >= recentFrom);
    await addAllVotes(commit, recent, seen);
    if (uncounted.length === 0 || recent.length === blocks.length) return;

    // Fork choice drops votes only when finality advances, so a stall's canonical blocks need not be read.
    const head = present(commit.node(commit.status.head.root), "the head");
    const lastSlot = Math.min(recentFrom - 1, await lastFinalizingSlot(commit, head));
    const isOnChain = onChainTest(head);
    const older = blocks.filter(
      (block) => block.slot <= lastSlot || (block.slot < recentFrom && !isOnChain(block)),
    );
    await addLatestVotes(commit, older, uncounted, seen);
  }

  async #gatherPast({ commit, slot, head, blocks }: ChainAtSlot): Promise<SeenVotes> {
    const { votes, seen: newest } = this.#deps.record;
    const seen = new SeenVotes(newest.latest.length);
    const recentFrom = head.slot - RECENT_SLOTS;
    const withBodies = blocks.filter(({ parent }) => parent);
    const recent = withBodies.filter((block) => block.slot >= recentFrom);
    await addAllVotes(commit, recent, seen);
    for (const vote of await votes.read(slot)) seen.add(vote);
    // No block need be read for a validator that has not voted since.
    for (const vote of newest.latestVotes()) if (slotOfVote(vote) < recentFrom) seen.add(vote);
    const isKnown = (validator: number): boolean =>
      commit.node(head.root) !== undefined && (newest.latest[validator]?.slot ?? -1) < recentFrom;
    const wanted = [...seen.latest.keys()].filter((validator) => !isKnown(validator));
    const older = withBodies.filter((block) => block.slot < recentFrom);
    await addLatestVotes(commit, older, wanted, seen);
    return seen;
  }
}

/** For many blocks, one walk down the chain is faster than a search for each. */
function onChainTest(head: BlockNode): (block: BlockNode) => boolean {
  const byDepth = head.ancestorsAbove(-1).reverse();
  return (block) => byDepth[block.depth] === block;
}
