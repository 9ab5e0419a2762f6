import { HISTORICAL_ROOTS_LIMIT, MIB } from "../../../shared/constants.js";
import type { PeerFault } from "../sync-result.js";
import type { Request, Standing } from "./standing.js";
import type { ChainFacts, Download, Failure, SlotRange, SyncSettings } from "./terms.js";

/** Larger batches save round trips; smaller ones spread over more peers and lose less to a slow one. */
const BATCH_BYTES = 3 * MIB;
/** A request costs both ends as much CPU as many blocks do, so a fast peer gets this long's worth. */
const BATCH_MS = 250;
/** Of `aheadBytes`. More would not fit beside the requests that are planned already. */
const MAX_BATCH_SHARE = 3 / 32;
const BUFFER_BYTES = { min: MIB / 16, max: 2 * MIB };
const MAX_BATCH_SLOTS = 256;
const FIRST_BATCH_SLOTS = 32;
/** With the rests between them, these span about six seconds. */
const MAX_STRIKES = 7;
const MAX_FAULTS = 1024;

/** What the machine wants done, in this order. */
export type Command =
  | { readonly kind: "request" | "cancel"; readonly request: Request }
  | { readonly kind: "import" | "release"; readonly block: Download }
  | { readonly kind: "report"; readonly fault: PeerFault };

/** What the machine is busy with. There is one at a time, and every open request is its own. */
export interface Activity {
  /** Makes the requests that are due. Returns false once it has nothing left to wait for. */
  advance(): boolean;
  received(request: Request, block: Download): void;
  /** The peer ended its answer with no error, perhaps early. */
  answered(request: Request): void;
  /** The peer does not hold the first slot asked for. */
  refused(request: Request, failure: Failure): void;
}

/** What the machine's activities share: the peers, the time, and the commands given so far. */
export class Session {
  readonly chain: ChainFacts;
  readonly settings: SyncSettings;
  readonly peers = new Set<Standing>();
  readonly requests = new Set<Request>();
  readonly faults: PeerFault[] = [];
  commands: Command[] = [];
  nowMs = 0;
  /** A moving average of the blocks that arrive. */
  blockBytes = BATCH_BYTES / FIRST_BATCH_SLOTS;
  /** A peer has led us to its head, and that is so near the clock that no other can be far ahead. */
  isCaughtUp = false;
  hasImported = false;
  readonly #reported = new Set<string>();

  constructor(chain: ChainFacts, settings: SyncSettings) {
    this.chain = chain;
    this.settings = settings;
  }

  /** After `emptySlots` without a block, a batch is as wide, so that a long gap is soon crossed. */
  batchSlots({ bytesPerMs }: Standing, emptySlots = 0): number {
    const fastBytes = Math.min(bytesPerMs * BATCH_MS, this.settings.aheadBytes * MAX_BATCH_SHARE);
    const batchBytes = Math.max(BATCH_BYTES, fastBytes);
    const slots = Math.max(Math.ceil(batchBytes / this.blockBytes), emptySlots);
    return this.settings.rangeSlots ?? Math.min(slots, MAX_BATCH_SLOTS);
  }

  /** About a third of the answer, so that little of its last buffer stays empty. A power of two. */
  bufferBytesFor({ from, to }: SlotRange): number {
    const wanted = Math.min(((to - from) * this.blockBytes) / 3, this.settings.aheadBytes / 16);
    return (
      2 ** Math.round(Math.log2(Math.min(Math.max(wanted, BUFFER_BYTES.min), BUFFER_BYTES.max)))
    );
  }

  /** The slot after the last that is worth asking this peer for. */
  endOf({ status }: Standing): number {
    return Math.min(status.head.slot, this.chain.clockSlot() + 1, HISTORICAL_ROOTS_LIMIT) + 1;
  }

  /** A branch that ends at or below our finalized slot cannot justify more than ours, and so cannot win. */
  wantsHeadOf({ status: { head } }: Standing): boolean {
    return !this.chain.holds(head.root) && head.slot > this.chain.finalizedSlot();
  }

  /** A peer that keeps failing is still tried now and then, but the sync does not wait for it. */
  waitsFor(peer: Standing): boolean {
    const isMute = !peer.hasSent && peer.failure?.code === "TIMEOUT";
    return !peer.isOut && peer.strikes < MAX_STRIKES && !(isMute && this.isCaughtUp);
  }

  pursues(peer: Standing): boolean {
    return this.waitsFor(peer) && this.wantsHeadOf(peer);
  }

  open(peer: Standing, { from, to }: SlotRange): Request {
    const times = { startedMs: this.nowMs, heardMs: this.nowMs };
    const bufferBytes = this.bufferBytesFor({ from, to });
    const memory = { bufferBytes, reservedBytes: bufferBytes };
    const request = { peer, from, to, ...times, ...memory, nextSlot: from, wireBytes: 0 };
    this.requests.add(request);
    peer.requests.add(request);
    this.commands.push({ kind: "request", request });
    return request;
  }

  close(request: Request): void {
    if (!this.requests.delete(request)) return;
    request.peer.requests.delete(request);
    this.commands.push({ kind: "cancel", request });
  }

  /** Names each kind of fault once for a peer, and nothing after an invalid one. */
  report({ id }: Standing, { code, message, slot }: Failure, invalid = false): void {
    const [kind, last] = [`${code} ${id}`, `invalid ${id}`];
    if (this.#reported.has(last) || (!invalid && this.#reported.has(kind))) return;
    const fault = { peer: id, code, message, slot, invalid };
    this.commands.push({ kind: "report", fault });
    // Peers may come and go without end; those caught lying are what a caller needs most.
    if (this.faults.length >= (invalid ? 2 : 1) * MAX_FAULTS) return;
    this.#reported.add(invalid ? last : kind);
    this.faults.push(fault);
  }
}
