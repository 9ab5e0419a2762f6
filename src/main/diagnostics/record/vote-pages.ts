// A page is a file with the votes that gossip brought during 32 slots, each as its data and its voters.
// It starts with each validator's latest vote from before, so a past slot needs only the pages around it.
// Every slot in which the node listened has a page, so that a lost one is never taken for silence.

import type { SlotRange } from "../../../shared/bytes.js";
import { emptyBitlist } from "../../../shared/ssz/bitlist.js";
import type { AttestationBytes } from "../../../shared/ssz/block-bytes.js";
import { ATTESTATION_DATA_BYTES } from "../../../shared/ssz/block-bytes.js";
import type { RecentVote } from "../votes/seen-votes.js";
import { SeenVotes, slotOfVote } from "../votes/seen-votes.js";
import type { RecordFiles } from "./record-files.js";

const PAGE_SLOTS = 32;
/** With a full registry these take 7.9 MB. */
const MAX_VOTES_PER_PAGE = 12_288;
/** A file takes whole blocks of the disk. */
const DISK_BLOCK_BYTES = 4096;
const PAGE_NAME = /^votes-(\d+)$/;
/** Release 0.3.0 kept a single page, beside the chain's folder. */
const OLD_PAGE_NAME = "seen-votes";

const nameOf = (firstSlot: number): string => `votes-${firstSlot}`;
const pageOf = (slot: number): number => slot - (slot % PAGE_SLOTS);
const slotsOf = (first: number): SlotRange => ({ fromSlot: first, toSlot: first + PAGE_SLOTS - 1 });

export interface VotePagesDeps {
  readonly files: RecordFiles;
  /** The datadir itself. */
  readonly oldFiles: RecordFiles;
  readonly seen: SeenVotes;
  readonly maxBytes: number;
  /** Later votes are not read. */
  readonly lastSlot: number;
  /** Is told of slots whose page was deleted or damaged. */
  onLoss(slots: SlotRange): void;
}

interface OpenPage {
  readonly votes: Set<AttestationBytes>;
  /** What its file had before, or else the latest votes of the page before it. */
  earlier?: readonly AttestationBytes[];
  /** Whether a vote came that `seen` keeps only as its voters' latest. */
  needsLatest: boolean;
  isChanged: boolean;
}

/** Who voted by gossip in each slot, and for what. The oldest pages are deleted to keep within `maxBytes`. */
export class VotePages {
  readonly #deps: VotePagesDeps;
  /** The first slots of the stored pages, ascending. */
  #stored: number[] = [];
  readonly #sizes = new Map<number, number>();
  readonly #open = new Map<number, OpenPage>();
  #oldPage: AttestationBytes[] | undefined;

  constructor(deps: VotePagesDeps) {
    this.#deps = deps;
  }

  /** Takes what `seen.add` returned for a vote from gossip. */
  add(vote: RecentVote | undefined): void {
    const page = this.#openPage(this.#deps.seen.newestSlot);
    page.isChanged = true;
    if (vote) page.votes.add(vote);
    else page.needsLatest = true;
  }

  /** Gives the slot a page, even if no vote comes. */
  listenIn(slot: number): void {
    this.#openPage(slot);
  }

  /** The slots of the pages in this range that are not stored. */
  missingIn({ fromSlot, toSlot }: SlotRange): SlotRange[] {
    const missing: SlotRange[] = [];
    for (let first = pageOf(fromSlot); first <= toSlot; first += PAGE_SLOTS)
      if (!this.#stored.includes(first)) missing.push(slotsOf(first));
    return missing;
  }

  async load(): Promise<void> {
    const { files, oldFiles } = this.#deps;
    // In this order, a reader finds the old page even while a writer moves it.
    const oldPage = await oldFiles.read(OLD_PAGE_NAME);
    this.#oldPage = oldPage && this.#decode(oldPage);
    this.#stored = (await files.folder.names())
      .flatMap((name) => PAGE_NAME.exec(name)?.[1] ?? [])
      .map(Number)
      .sort((a, b) => a - b);
  }

  /** The votes up to `slot`: all those of its last 32 slots, and each validator's latest. */
  async read(slot: number): Promise<AttestationBytes[]> {
    const next = this.#stored.findLastIndex((first) => first <= slot) + 1;
    // A vote that came late is in the next page.
    const around = this.#stored.slice(Math.max(0, next - 2), next + 1);
    // Taken at the same moment, so that a save cannot move a page from one list to the other.
    const unsaved = [...this.#open.values()].map(({ votes }) => [...votes]);
    const pages = await Promise.all(around.map((first) => this.#readPage(first)));
    const lastSlot = Math.min(slot, this.#deps.lastSlot);
    return [...pages, ...unsaved, this.#oldPage ?? []]
      .flat()
      .filter((vote) => slotOfVote(vote) <= lastSlot);
  }

  /** Writes the pages that have changed. */
  async save(): Promise<void> {
    const changed = [...this.#open].filter(([, { isChanged }]) => isChanged);
    const finished = [...this.#open].slice(0, -2);
    try {
      await this.#moveOldPage();
      for (const [first, page] of changed) await this.#writeOpenPage(first, page);
      if (changed.length > 0) await this.#deleteOldest();
    } finally {
      // A page that cannot be written is given up too, so that a full disk fills no memory.
      for (const [first, { isChanged }] of finished) {
        this.#open.delete(first);
        if (isChanged) this.#deps.onLoss(slotsOf(first));
      }
    }
  }

  async #writeOpenPage(first: number, page: OpenPage): Promise<void> {
    page.earlier ??= await this.#earlierVotes(first);
    page.isChanged = false;
    const latest = page.needsLatest ? this.#deps.seen.latestVotes() : [];
    await this.#writePage(first, [...page.earlier, ...page.votes, ...latest]).catch(
      (error: unknown) => {
        page.isChanged = true;
        throw error;
      },
    );
  }

  #openPage(slot: number): OpenPage {
    const first = pageOf(slot);
    const page = this.#open.get(first) ?? { votes: new Set(), needsLatest: false, isChanged: true };
    this.#open.set(first, page);
    return page;
  }

  async #moveOldPage(): Promise<void> {
    if (!this.#oldPage) return;
    const first = pageOf(Math.max(0, ...this.#oldPage.map(slotOfVote)));
    const stored = this.#stored.includes(first) ? await this.#readPage(first) : [];
    await this.#writePage(first, [...stored, ...this.#oldPage]);
    await this.#deps.oldFiles.folder.remove(OLD_PAGE_NAME);
    this.#oldPage = undefined;
  }

  async #earlierVotes(first: number): Promise<AttestationBytes[]> {
    const last = this.#stored.findLast((stored) => stored <= first);
    const votes = last === undefined ? [] : await this.#readPage(last);
    if (last === first) return votes;
    const table = new SeenVotes(this.#deps.seen.latest.length);
    for (const vote of votes.toReversed()) table.add(vote);
    return table.latestVotes();
  }

  async #readPage(first: number): Promise<AttestationBytes[]> {
    const bytes = await this.#deps.files.read(nameOf(first));
    if (!bytes) this.#forget(first);
    return bytes ? this.#decode(bytes) : [];
  }

  #forget(first: number): void {
    this.#stored = this.#stored.filter((stored) => stored !== first);
    this.#sizes.delete(first);
    this.#deps.onLoss(slotsOf(first));
  }

  #decode(bytes: Buffer): AttestationBytes[] {
    const voteBytes = ATTESTATION_DATA_BYTES + emptyBitlist(this.#deps.seen.latest.length).length;
    return Array.from({ length: bytes.length / voteBytes }, (_, at) => {
      const vote = bytes.subarray(at * voteBytes, (at + 1) * voteBytes);
      const data = vote.subarray(0, ATTESTATION_DATA_BYTES);
      return { data, voters: vote.subarray(ATTESTATION_DATA_BYTES) };
    });
  }

  async #writePage(first: number, votes: readonly AttestationBytes[]): Promise<void> {
    const pieces = votes.slice(-MAX_VOTES_PER_PAGE).flatMap(({ data, voters }) => [data, voters]);
    this.#sizes.set(first, await this.#deps.files.write(nameOf(first), pieces));
    if (!this.#stored.includes(first))
      this.#stored = [...this.#stored, first].sort((a, b) => a - b);
  }

  async #deleteOldest(): Promise<void> {
    const { files, maxBytes } = this.#deps;
    let totalBytes = 0;
    let keptCount = 0;
    for (const first of this.#stored.toReversed()) {
      const sizeBytes = this.#sizes.get(first) ?? (await files.folder.sizeOf(nameOf(first)));
      this.#sizes.set(first, sizeBytes);
      totalBytes += Math.ceil(sizeBytes / DISK_BLOCK_BYTES) * DISK_BLOCK_BYTES;
      if (totalBytes > maxBytes) break;
      keptCount++;
    }
    for (const first of this.#stored.slice(0, this.#stored.length - keptCount)) {
      this.#forget(first);
      await files.folder.remove(nameOf(first));
    }
  }
}
