import type { Database, PeerFault, PeerSet, SyncProgress, SyncResult } from "../../index.js";
import { abortable, deferred, ignore } from "../../shared/async.js";
import { messageOf } from "../../shared/errors.js";
import { pause } from "../../shared/net/backoff.js";
import type { Link } from "./link.js";

/** After a sync that failed and brought nothing, so that many peers' news do not repeat it. */
const RETRY_MS = 2000;
/** The peers that lacked old blocks a moment ago will hardly have them now. */
const BACKFILL_RETRY_MS = 60_000;

/** Syncs by ranges whenever a peer has told its Status. That costs nothing if none is ahead. */
export class CatchUp {
  /** Of the sync that is running. */
  progress: SyncProgress | undefined;
  /** How the last sync ended. */
  last: Pick<SyncResult, "outcome" | "faults"> | undefined;
  readonly #db: Database;
  readonly #link: Link;
  #news = deferred();
  #backfillDueMs = 0;

  readonly #announcedOnly: boolean;

  constructor(db: Database, link: Link, announcedOnly: boolean) {
    this.#announcedOnly = announcedOnly;
    this.#db = db;
    this.#link = link;
  }

  wake(hasNewPeer: boolean): void {
    if (hasNewPeer) this.#backfillDueMs = 0;
    this.#news.resolve();
  }

  async run(peers: PeerSet, signal: AbortSignal): Promise<void> {
    for (;;) {
      await abortable(this.#news.promise, signal).catch(ignore);
      if (signal.aborted) return;
      this.#news = deferred();
      if (!(await this.#sync(peers, signal))) await pause(RETRY_MS, signal);
    }
  }

  /** Returns whether all is well, or at least getting better. */
  async #sync(peers: PeerSet, signal: AbortSignal): Promise<boolean> {
    const backfill = performance.now() >= this.#backfillDueMs;
    if (backfill) this.#backfillDueMs = performance.now() + BACKFILL_RETRY_MS;
    try {
      const result = await this.#db.syncFrom(peers, {
        backfill,
        announcedOnly: this.#announcedOnly,
        signal,
        onStatus: (progress) => {
          this.progress = progress;
        },
        onFault: (fault) => this.#blame(fault),
      });
      this.last = result;
      if (result.backfilled > 0) this.#backfillDueMs = 0;
      return result.outcome === "synced" || result.imported > 0;
    } catch (error) {
      if (!signal.aborted) this.#db.logger.error(`cannot sync: ${messageOf(error)}`);
      return false;
    } finally {
      this.progress = undefined;
    }
  }

  #blame({ peer, invalid, code, message }: PeerFault): void {
    if (invalid) this.#link.drop(peer, `sent an invalid range (${code}: ${message})`);
    else this.#db.logger.debug(`sync from ${peer}: ${code}: ${message}`);
  }
}
