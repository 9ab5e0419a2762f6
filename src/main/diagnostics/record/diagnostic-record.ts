import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import type { Root } from "../../../shared/bytes.js";
import { toHex } from "../../../shared/bytes.js";
import type { ChainClock } from "../../../shared/clock.js";
import { MIB } from "../../../shared/constants.js";
import { messageOf } from "../../../shared/errors.js";
import type { AttestationBytes } from "../../../shared/ssz/block-bytes.js";
import type { BlockContent } from "../../../shared/transition/apply-block.js";
import type { CommitEvents } from "../../engine/events.js";
import { RECENT_SLOTS, SeenVotes, slotOfVote } from "../votes/seen-votes.js";
import type { SavedIncidents } from "./incident-log.js";
import { IncidentLog } from "./incident-log.js";
import type { NetworkReport, SavedPeriods } from "./listening-log.js";
import { ListeningLog } from "./listening-log.js";
import { RecordFiles, type RecordFilesDeps } from "./record-files.js";
import { VotePages } from "./vote-pages.js";

export interface RecordDeps extends RecordFilesDeps {
  readonly validatorCount: number;
  readonly clock: ChainClock;
  /** Without listening, the record is only read. */
  readonly listens: boolean;
  readonly maxBytes: number;
  /** Whether a verifier checks the votes and blocks that are added. */
  readonly verifies: boolean;
}

const RECORD_FOLDER = "diagnostics";
const PERIODS_FILE = "listening";
const INCIDENTS_FILE = "incidents";
/** The most that those two files take together. */
const LOG_BYTES = 4.5 * MIB;
/** The votes of one slot come within about this long, and so share a write. */
const SAVE_DELAY_MS = 1000;

/** What blocks do not hold, kept beside the chain for later, and for readers in other processes. */
export class DiagnosticRecord {
  /** The newest votes, from the record and from wherever else they were found. */
  readonly seen: SeenVotes;
  readonly votes: VotePages;
  readonly listening: ListeningLog;
  readonly incidents: IncidentLog;
  readonly #deps: RecordDeps;
  readonly #files: RecordFiles;
  /** Two blocks of one slot come close together. */
  readonly #verifiedRoots = new LRUCache<number, Root>({ max: 256 });
  readonly #saves = pLimit(1);
  readonly #openedAtSlot: number;
  /** A reader has the chain as it was when opened, so what the writer has heard since would mislead. */
  readonly #lastSlot: number;
  #loaded: Promise<void> | undefined;
  #saveTimer: NodeJS.Timeout | undefined;
  #hasSaveFailed = false;
  #isClosed = false;

  constructor(deps: RecordDeps) {
    const { validatorCount, verifies } = deps;
    this.#deps = deps;
    this.#files = new RecordFiles(deps, RECORD_FOLDER);
    this.listening = new ListeningLog(deps.clock, deps.listens);
    this.incidents = new IncidentLog(validatorCount);
    this.seen = new SeenVotes(validatorCount, (first, second, voters) => {
      const slot = slotOfVote({ data: first });
      // What was seen before this process started may not have met a verifier.
      const verified = verifies && slot >= this.#openedAtSlot;
      const votes = [toHex(first), toHex(second)] as const;
      this.incidents.addDoubleVote({ slot, votes, voters: toHex(voters), verified });
      this.#saveSoon();
    });
    this.#openedAtSlot = deps.clock.slot();
    this.#lastSlot = deps.readOnly ? this.#openedAtSlot : Number.POSITIVE_INFINITY;
    this.votes = new VotePages({
      files: this.#files,
      oldFiles: new RecordFiles(deps, "."),
      seen: this.seen,
      maxBytes: deps.maxBytes - LOG_BYTES,
      lastSlot: this.#lastSlot,
      onLoss: (slots) => this.listening.forget(slots),
    });
  }

  addGossipVote(vote: AttestationBytes): void {
    this.votes.add(this.seen.add(vote));
    this.listening.heardVote(slotOfVote(vote));
    this.#saveSoon();
  }

  /** The votes of a live block are compared with those from gossip. An old block costs next to nothing. */
  addBlock({ slot, root, attestations }: BlockContent): void {
    const { clock, verifies } = this.#deps;
    if (verifies) this.#addVerifiedBlock(slot, root);
    const currentSlot = clock.slot();
    if (slot <= currentSlot - RECENT_SLOTS) this.listening.storedOldBlock(currentSlot);
    else for (const vote of attestations) if (slotOfVote(vote) <= slot) this.seen.add(vote);
  }

  addReorg(reorg: CommitEvents["reorg"]): void {
    this.incidents.addReorg(reorg);
    this.#saveSoon();
  }

  reportNetwork(report: NetworkReport): void {
    this.listening.report(report);
    const { current } = this.listening;
    if (current?.state === "LISTENING") this.votes.listenIn(current.toSlot);
    if (this.listening.isChanged) this.#saveSoon();
  }

  /** Adds what earlier processes, or the running writer, have saved. Only the first call reads. */
  load(): Promise<void> {
    this.#loaded ??= this.#load();
    return this.#loaded;
  }

  close(): Promise<void> {
    this.listening.stop();
    if (this.listening.isChanged) this.#saveSoon();
    this.#isClosed = true;
    return this.#save();
  }

  #addVerifiedBlock(slot: number, root: Root): void {
    const other = this.#verifiedRoots.get(slot);
    this.#verifiedRoots.set(slot, root);
    if (!other) return;
    this.incidents.addVerifiedBlocks([other, root]);
    this.#saveSoon();
  }

  async #load(): Promise<void> {
    const { clock } = this.#deps;
    const readJson = async <T>(name: string): Promise<T | undefined> => {
      const bytes = await this.#files.read(name);
      return bytes && JSON.parse(bytes.toString());
    };
    // The periods are written last and read first, so they never cover votes that are not there yet.
    const periods = await readJson<SavedPeriods>(PERIODS_FILE);
    const incidents = await readJson<SavedIncidents>(INCIDENTS_FILE);
    await this.votes.load();
    if (periods) this.#restorePeriods(periods);
    if (incidents) this.incidents.restore(incidents);
    for (const vote of (await this.votes.read(clock.slot() + 1)).reverse()) this.seen.add(vote);
  }

  #restorePeriods(saved: SavedPeriods): void {
    const periods = saved.periods
      .filter(({ fromSlot }) => fromSlot <= this.#lastSlot)
      .map((period) => ({ ...period, toSlot: Math.min(period.toSlot, this.#lastSlot) }));
    const lost = periods
      .filter(({ state }) => state === "LISTENING")
      .flatMap((period) => this.votes.missingIn(period));
    this.listening.restore({ ...saved, periods }, lost, this.#deps.readOnly);
  }

  #saveSoon(): void {
    const { listens, readOnly } = this.#deps;
    if (listens && !readOnly && !this.#isClosed)
      this.#saveTimer ??= setTimeout(() => this.#save(), SAVE_DELAY_MS).unref();
  }

  /** A failure is logged, and stops nothing. */
  #save(): Promise<void> {
    return this.#saves(async () => {
      if (!this.#saveTimer) return;
      clearTimeout(this.#saveTimer);
      this.#saveTimer = undefined;
      try {
        await this.load();
        await this.#writeChanges();
        this.#hasSaveFailed = false;
      } catch (error) {
        if (!this.#hasSaveFailed)
          this.#deps.logger.warn(`cannot write the diagnostic record: ${messageOf(error)}`);
        this.#hasSaveFailed = true;
      }
    });
  }

  async #writeChanges(): Promise<void> {
    await this.votes.save();
    await this.#writeLog(INCIDENTS_FILE, this.incidents);
    await this.#writeLog(PERIODS_FILE, this.listening);
  }

  async #writeLog(name: string, log: IncidentLog | ListeningLog): Promise<void> {
    if (!log.isChanged) return;
    log.isChanged = false;
    await this.#files.write(name, [Buffer.from(JSON.stringify(log))]).catch((error: unknown) => {
      log.isChanged = true;
      throw error;
    });
  }
}
