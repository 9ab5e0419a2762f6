import { HISTORICAL_ROOTS_LIMIT } from "../../../shared/constants.js";
import type { PeerFault } from "../sync-result.js";
import type { Peer } from "./peer.js";
import type { ChainFacts, Driver, Failure, SyncSettings } from "./types.js";

/** How far a peer's clock may be ahead of ours. */
export const CLOCK_MARGIN_SLOTS = 8;
export const MAX_FAILED_PASSES = 3;
const MAX_FAULTS = 1024;

/** What the parts of one sync share: the chain, the peers, the time and the faults found. */
export class Session {
  readonly chain: ChainFacts;
  readonly settings: SyncSettings;
  readonly driver: Driver;
  readonly peers = new Set<Peer>();
  readonly faults: PeerFault[] = [];
  nowMs = 0;
  hasImported = false;

  constructor(chain: ChainFacts, settings: SyncSettings, driver: Driver) {
    this.chain = chain;
    this.settings = settings;
    this.driver = driver;
  }

  get isNearClock(): boolean {
    return this.chain.headSlot() >= this.chain.clockSlot() - CLOCK_MARGIN_SLOTS;
  }

  usablePeers(): Peer[] {
    return [...this.peers].filter((peer) => peer.isUsable);
  }

  /** The peers that announce our head. Some announce genesis whatever they hold. */
  supporters(): Peer[] {
    const lowest = Math.max(1, this.chain.headSlot());
    return this.usablePeers().filter(
      ({ head }) => head.slot >= lowest && this.chain.holds(head.root),
    );
  }

  /** The slot after the last that is worth asking this peer for. */
  endOf({ head }: Peer): number {
    const latest = this.chain.clockSlot() + CLOCK_MARGIN_SLOTS;
    return Math.min(head.slot, latest, HISTORICAL_ROOTS_LIMIT) + 1;
  }

  /** A branch that ends at or below our finalized slot cannot justify more than ours, and so cannot win. */
  wantsHeadOf({ head }: Peer): boolean {
    return head.slot > this.chain.finalizedSlot() && !this.chain.holds(head.root);
  }

  /** Names each kind of fault once for a peer, and nothing after an invalid one. */
  report({ source: { id } }: Peer, { code, message, slot }: Failure, invalid = false): void {
    const isTold = (fault: PeerFault): boolean =>
      fault.peer === id && (fault.invalid || (!invalid && fault.code === code));
    if (this.faults.some(isTold)) return;
    const fault = { peer: id, code, message, slot, invalid };
    // Peers may come and go without end; those caught lying are what a caller needs most.
    if (this.faults.length < (invalid ? 2 : 1) * MAX_FAULTS) this.faults.push(fault);
    this.driver.report(fault);
  }
}
