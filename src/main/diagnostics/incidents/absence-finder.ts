import { LRUCache } from "lru-cache";
import type { SlotRange } from "../../../shared/bytes.js";
import { SILENT_SLOTS } from "../../../shared/constants.js";
import { pagesOf } from "../../../shared/lists.js";
import type { Bitlist } from "../../../shared/ssz/bitlist.js";
import { bitlistOf, countSetBits, hasBit, setBitIndexes } from "../../../shared/ssz/bitlist.js";
import type { AttestationBytes } from "../../../shared/ssz/block-bytes.js";
import { supermajority } from "../../../shared/transition/attestations.js";
import type { CommitSnapshot } from "../../engine/chain/reads/commit-snapshot.js";
import type { BlockNode } from "../../engine/fork-choice/block-tree.js";
import { headAt } from "../chain-at-slot.js";
import type { DiagnosticRecord } from "../record/diagnostic-record.js";
import { hasListenedUpTo, isRecentAt, isStalled } from "../report/coverage.js";
import { RECENT_SLOTS, slotOfVote, votersOfAny } from "../votes/seen-votes.js";
import { readVotes } from "../votes/votes-in-blocks.js";

/** Who was absent from a stall. */
export interface Absence {
  readonly validators: number[];
  readonly basis: "gossip" | "blocks";
  /** A slot in which the most were. */
  readonly at: number;
}

interface Sample {
  readonly slot: number;
  /** Empty if enough voted. */
  readonly silent: Bitlist;
  readonly hasListened: boolean;
}

/** Slots after the last finalized one. The first comes before the shortest stall is over. */
const SAMPLE_OFFSETS = [7, 9, 14, 24, 48, 128, 512, 2048, 8192, 32_768, 131_072];
/** A grid that ends so long after it shows both the time before and the stall. */
const BEST_OFFSET = 24;
const MAX_CACHED_SAMPLES = 4096;

/** The votes of the last few blocks that have any, among so many. A block holds only votes that add something. */
async function readLastVotes(
  commit: CommitSnapshot,
  head: BlockNode,
  maxBlocks: number,
): Promise<AttestationBytes[]> {
  const before = head.atDepth(Math.max(0, head.depth - maxBlocks));
  const votes: AttestationBytes[] = [];
  for (const blocks of pagesOf(head.ancestorsAbove(before.slot), SILENT_SLOTS)) {
    // An older block holds only votes that are silence beside these.
    const newestSlot = Math.max(-1, ...votes.map(slotOfVote));
    if (!isRecentAt(blocks[0]?.slot ?? 0, newestSlot)) break;
    votes.push(...(await readVotes(commit, blocks)));
  }
  return votes;
}

/** Judges a few slots of a stall as a report would, since reading every block of a long one takes seconds. */
export class AbsenceFinder {
  readonly #record: DiagnosticRecord;
  readonly #samples = new LRUCache<string, Sample>({ max: MAX_CACHED_SAMPLES });

  constructor(record: DiagnosticRecord) {
    this.#record = record;
  }

  async find(commit: CommitSnapshot, { fromSlot, toSlot }: SlotRange): Promise<Absence> {
    const finalizedSlot = fromSlot - 1;
    // A stall may have begun before the checkpoint.
    const held = commit.history.stateRuns.findLast(({ from }) => from <= toSlot);
    const startSlot = Math.max(finalizedSlot, held?.from ?? 0);
    const slots = SAMPLE_OFFSETS.map((offset) => startSlot + offset).filter((it) => it < toSlot);
    const found = await Promise.all([...slots, toSlot].map((slot) => this.#sample(commit, slot)));
    const samples = found.filter((sample) => sample !== undefined);
    // Without an absence to show, only the stall's start is sure to lag, as stalls that overlap are joined.
    const distance = ({ slot, silent }: Sample): number =>
      countSetBits(silent) > 0 ? Math.abs(slot - startSlot - BEST_OFFSET) : slot;
    const [best] = samples
      .filter(({ slot }) => isStalled(finalizedSlot, slot))
      .sort((a, b) => countSetBits(b.silent) - countSetBits(a.silent) || distance(a) - distance(b));
    const silent = samples.map((sample) => ({ voters: sample.silent }));
    return {
      validators: setBitIndexes(votersOfAny(silent, this.#record.seen.latest.length)),
      basis: samples.some(({ hasListened }) => hasListened) ? "gossip" : "blocks",
      at: best?.slot ?? toSlot,
    };
  }

  async #sample(commit: CommitSnapshot, slot: number): Promise<Sample | undefined> {
    const head = headAt(commit, slot)?.head;
    if (!head) return undefined;
    const key = `${slot} ${head.root}`;
    const sample = this.#samples.get(key) ?? (await this.#judge(commit, slot, head));
    // The votes of the last slots may still come.
    if (slot < commit.status.head.slot - SILENT_SLOTS) this.#samples.set(key, sample);
    return sample;
  }

  async #judge(commit: CommitSnapshot, slot: number, head: BlockNode): Promise<Sample> {
    const { listening, seen, votes: pages } = this.#record;
    const count = seen.latest.length;
    const wasHeard = (): boolean => hasListenedUpTo(listening.listenedUpTo(slot), slot);
    const inGossip = wasHeard() ? await pages.read(slot) : [];
    // The read may have found that a page is lost.
    const hasListened = wasHeard();
    const inBlocks = await readLastVotes(commit, head, hasListened ? SILENT_SLOTS : RECENT_SLOTS);
    const votes = hasListened ? [...inBlocks, ...inGossip] : inBlocks;
    const judgedSlot = hasListened ? slot : Math.max(-1, ...inBlocks.map(slotOfVote));
    const recent = votes.filter((vote) => isRecentAt(slotOfVote(vote), judgedSlot));
    const voters = votersOfAny(recent, count);
    // Blocks without any vote do not show who failed, and a few absences are no cause.
    const isShort =
      (hasListened || recent.length > 0) && countSetBits(voters) < supermajority(count);
    const silent = isShort ? [...seen.latest.keys()].filter((it) => !hasBit(voters, it)) : [];
    return { slot, silent: bitlistOf(silent, count), hasListened };
  }
}
