import pLimit from "p-limit";
import { ignore } from "../../shared/async/promises.js";
import type { Root } from "../../shared/bytes.js";
import { messageOf } from "../../shared/errors.js";
import { emptyBitlist, hasBit, mergeBits } from "../../shared/ssz/bitlist.js";
import type { AttestationBytes } from "../../shared/ssz/block-bytes.js";
import type { Logger } from "../../shared/telemetry.js";
import type { CommitSnapshot } from "../engine/chain/reads/commit-snapshot.js";
import type { CommittedChain } from "../engine/chain/reads/committed-chain.js";
import type { ForkChoice } from "../engine/fork-choice/fork-choice.js";
import { attestationsOf, SeenVotes } from "./seen-votes.js";
import { loadSeenVotes, saveSeenVotes, seenVotesPath } from "./seen-votes-file.js";
import { addVotesInBlocks } from "./votes-in-blocks.js";

export interface VoteTrackerDeps {
  readonly forkChoice: ForkChoice;
  readonly committed: CommittedChain;
  /** Settles once every change that fork choice has seen is committed. */
  lastCommit(): Promise<void>;
  readonly chainFingerprint: Root;
  readonly datadir: string | undefined;
  readonly readOnly: boolean;
  readonly logger: Logger;
}

/** The votes of one slot come within about this long, and so share a write. */
const SAVE_DELAY_MS = 1000;

/** Gathers votes from gossip, fork choice and blocks, and saves them for readers in other processes. */
export class VoteTracker {
  readonly #deps: VoteTrackerDeps;
  readonly #seen: SeenVotes;
  readonly #path: string | undefined;
  readonly #reads = pLimit(1);
  readonly #saves = pLimit(1);
  /** How many of the tree's blocks have had their votes added. The anchor may have no body. */
  #blocksRead = 1;
  #checkpointSlot = 0;
  #loaded: Promise<void> | undefined;
  #saveTimer: NodeJS.Timeout | undefined;
  #hasSaveFailed = false;

  constructor(deps: VoteTrackerDeps) {
    this.#deps = deps;
    this.#seen = new SeenVotes(deps.forkChoice.validatorCount);
    this.#path = deps.datadir ? seenVotesPath(deps.datadir) : undefined;
  }

  addGossip(vote: AttestationBytes): void {
    this.#seen.add(vote);
    if (this.#path) this.#saveTimer ??= setTimeout(() => this.save(), SAVE_DELAY_MS).unref();
  }

  /** How many validators have a vote from `slot` or later. It reads nothing from disk. */
  countVotersSince(slot: number): number {
    this.#addCountedVotes();
    return this.#seen.latest.filter((vote) => vote && vote.slot >= slot).length;
  }

  /** Brings the votes up to date with a commit, and passes both to `use`. */
  read<T>(use: (seen: SeenVotes, commit: CommitSnapshot) => Promise<T>): Promise<T> {
    const { forkChoice, lastCommit, committed } = this.#deps;
    return this.#reads(async () => {
      await this.#load();
      const uncounted = this.#addCountedVotes();
      const { anchor, size: blockCount } = forkChoice.tree;
      if (anchor.slot !== this.#checkpointSlot) this.#blocksRead = 1;
      this.#checkpointSlot = anchor.slot;
      // Fork choice runs ahead of what is committed. If the writer stops, reads go on without it.
      await lastCommit().catch(ignore);
      return committed.read(async (commit) => {
        const blocks = blockCount > this.#blocksRead ? commit.nodes().slice(this.#blocksRead) : [];
        await addVotesInBlocks(commit, blocks, uncounted, this.#seen);
        this.#blocksRead = blockCount;
        return use(this.#seen, commit);
      });
    });
  }

  /** Writes the votes if any came since the last write. A failure is logged, and stops nothing. */
  save(): Promise<void> {
    const { chainFingerprint, logger } = this.#deps;
    return this.#saves(async () => {
      if (!this.#path || !this.#saveTimer) return;
      clearTimeout(this.#saveTimer);
      this.#saveTimer = undefined;
      try {
        await this.#load();
        await saveSeenVotes(this.#path, chainFingerprint, this.#seen);
        this.#hasSaveFailed = false;
      } catch (error) {
        if (!this.#hasSaveFailed) logger.warn(`cannot write ${this.#path}: ${messageOf(error)}`);
        this.#hasSaveFailed = true;
      }
    });
  }

  /** Adds the votes that fork choice holds, and returns the validators that have none there. */
  #addCountedVotes(): number[] {
    const { known, pending } = this.#deps.forkChoice;
    const count = this.#seen.latest.length;
    const counted = emptyBitlist(count);
    for (const votes of [known, pending]) {
      for (const vote of attestationsOf(votes.entries(), count)) {
        this.#seen.add(vote);
        mergeBits(counted, 0, vote.voters, 0, count);
      }
    }
    return [...this.#seen.latest.keys()].filter((validator) => !hasBit(counted, validator));
  }

  /** A reader fails on a damaged file. A writer reports it and goes on, since it replaces the file. */
  #load(): Promise<void> | undefined {
    const { chainFingerprint, readOnly, logger } = this.#deps;
    if (!this.#path) return undefined;
    this.#loaded ??= loadSeenVotes(this.#path, chainFingerprint, this.#seen).catch(
      (error: unknown) => {
        if (readOnly) throw error;
        logger.warn(`going on without the earlier votes from gossip: ${messageOf(error)}`);
      },
    );
    return this.#loaded;
  }
}
