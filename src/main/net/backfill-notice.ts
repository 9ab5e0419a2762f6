import type { Database, SyncResult } from "../../index.js";
import type { PeerTable } from "./peer-table.js";

/** After so many backfills that brought nothing, even a peer that might have the blocks is given up. */
const MAX_FRUITLESS_BACKFILLS = 3;
/** These say that a peer lacks the blocks. Any other fault may pass. */
const FINAL_FAULTS = ["RESOURCE_UNAVAILABLE", "NOT_FOUND"];

/** A network that closes has not found out what can be had, so its notice stays for the next one. */
const notices = new WeakMap<Database, () => void>();

/** Keeps modules from skipping missing blocks until the peers have shown that they lack them. */
export class BackfillNotice {
  readonly #db: Database;
  readonly #peers: PeerTable;
  #fruitless = 0;

  constructor(db: Database, peers: PeerTable) {
    this.#db = db;
    this.#peers = peers;
  }

  give(): void {
    this.#fruitless = 0;
    if (!notices.has(this.#db)) notices.set(this.#db, this.#db.expectBackfill());
  }

  /** `hasAskedAll` is false if a peer has sent its first Status since the sync began. */
  afterBackfill({ outcome, backfilled, faults }: SyncResult, hasAskedAll: boolean): void {
    if (backfilled > 0) this.#fruitless = 0;
    if (backfilled > 0 || outcome !== "synced") return;
    const isCertain =
      hasAskedAll &&
      this.#peers.listed.every(({ status, lastError }) => status || lastError) &&
      faults.every(({ code }) => FINAL_FAULTS.includes(code));
    if (!isCertain && ++this.#fruitless < MAX_FRUITLESS_BACKFILLS) return;
    notices.get(this.#db)?.();
    notices.delete(this.#db);
  }
}
