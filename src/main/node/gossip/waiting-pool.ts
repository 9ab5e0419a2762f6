import { ignore } from "../../../shared/async/promises.js";
import type { Root } from "../../../shared/bytes.js";
import type { ChainClock } from "../../../shared/clock.js";
import {
  asVerityError,
  isDatabaseError,
  isRejection,
  messageOf,
  VerityError,
} from "../../../shared/errors.js";
import { ofLargestOwner, type PoolLimit } from "../../../shared/fair-share.js";
import type { Logger } from "../../../shared/telemetry.js";
import type { CallLimit, CallLimiter } from "../../engine/call-limiter.js";
import type { ForkChoice } from "../../engine/fork-choice/fork-choice.js";
import type { EventBus, GossipKind } from "../events.js";
import { verdictFor } from "./verdict.js";
import type { GossipVerifier } from "./verification.js";

/** Long enough to fetch a full pool of ancestors, one request at a time. */
const MAX_WAIT_SLOTS = 64;

/** A message that has passed every check which needs neither the verifier nor `missingRoot`. */
export interface WaitingMessage {
  readonly id: string;
  readonly source: string | undefined;
  /** The proposer, or a voter. */
  readonly signer: number;
  readonly sizeBytes: number;
  readonly slot: number;
  /** A block's own root, which others may be waiting for. */
  readonly root?: Root;
  readonly missingRoot: Root;
  /**
   * Throws unless its proof holds. The registry is fixed, so that needs no block. With `lowPriority`
   * it gets a lower priority than blocks whose parents are stored.
   */
  verify(options?: { readonly lowPriority: boolean }): Promise<void>;
  /** Takes the message in, now that its block is stored. */
  resume(): Promise<void>;
  onDropped?(error: VerityError): void;
}

interface Entry extends WaitingMessage {
  readonly sinceSlot: number;
  resumed?: Promise<void>;
}

export interface WaitingDeps {
  readonly calls: CallLimiter;
  readonly clock: ChainClock;
  readonly forkChoice: ForkChoice;
  readonly verifier: GossipVerifier;
  readonly events: EventBus;
  readonly logger: Logger;
}

/** Messages of one kind that wait for a block. Each is verified meanwhile, and resumes on its own. */
export class WaitingPool {
  readonly #kind: GossipKind;
  readonly #limit: PoolLimit;
  readonly #deps: WaitingDeps;
  readonly #resuming: CallLimit;
  /** By id, oldest first. */
  readonly #entries = new Map<string, Entry>();
  readonly #byMissingRoot = new Map<Root, Set<Entry>>();
  readonly #unverified = new Set<Entry>();
  #isVerifying = false;
  #sizeBytes = 0;

  constructor(kind: GossipKind, limit: PoolLimit, deps: WaitingDeps) {
    this.#kind = kind;
    this.#limit = limit;
    this.#deps = deps;
    this.#resuming = deps.calls.limit(`waiting ${kind}s`, Number.POSITIVE_INFINITY);
    deps.events.on("tick", () => this.#expire());
  }

  get size(): number {
    return this.#entries.size;
  }

  has(id: string): boolean {
    return this.#entries.has(id);
  }

  /** Whether a message fits at all, were the pool empty. */
  canHold(sizeBytes: number): boolean {
    return sizeBytes <= this.#limit.bytes;
  }

  /** Each waiting block's parent. */
  parents(): Map<Root | undefined, Root> {
    return new Map([...this.#entries.values()].map(({ root, missingRoot }) => [root, missingRoot]));
  }

  /** The blocks that its messages wait for. */
  awaitedRoots(): Root[] {
    this.#expire();
    return [...this.#byMissingRoot.keys()].filter((root) => !this.#deps.forkChoice.tree.has(root));
  }

  /** Adds a message. If the pool is full it is verified first, so a forged message never evicts another. */
  async add(message: WaitingMessage): Promise<void> {
    if (!this.#hasRoomFor(message)) this.#expire();
    if (!this.#hasRoomFor(message) && !this.#holds(message))
      await message.verify({ lowPriority: true });
    if (this.#holds(message)) return;
    while (!this.#hasRoomFor(message)) this.#evictFor(message);

    const entry: Entry = { ...message, sinceSlot: this.#deps.clock.slot() };
    const { id, missingRoot } = entry;
    this.#entries.set(id, entry);
    this.#byMissingRoot.set(
      missingRoot,
      (this.#byMissingRoot.get(missingRoot) ?? new Set()).add(entry),
    );
    this.#sizeBytes += entry.sizeBytes;
    this.#unverified.add(entry);
    if (!this.#isVerifying) void this.#verifyOneByOne();
    if (this.#deps.forkChoice.tree.has(missingRoot)) this.release(missingRoot).catch(ignore);
  }

  /** Resumes what waits for `root`, and resolves once all of that is in or dropped. */
  async release(root: Root): Promise<void> {
    const entries = [...(this.#byMissingRoot.get(root) ?? [])];
    for (const entry of entries) entry.resumed ??= this.#resume(entry);
    await Promise.all(entries.map(({ resumed }) => resumed));
  }

  /** Resumes what waits for any stored block. It does not wait for what has resumed already. */
  async releaseReady(): Promise<void> {
    const ready = [...this.#entries.values()].filter(
      ({ resumed, missingRoot }) => !resumed && this.#deps.forkChoice.tree.has(missingRoot),
    );
    await Promise.all(ready.map(({ missingRoot }) => this.release(missingRoot)));
  }

  /** Verifies one message at a time, so that invalid or hanging messages occupy only one worker. */
  async #verifyOneByOne(): Promise<void> {
    this.#isVerifying = true;
    for (const entry of this.#unverified) {
      this.#unverified.delete(entry);
      // A verifier that breaks says nothing of the message, which is verified again when it resumes.
      await entry.verify().catch((error: unknown) => {
        if (isRejection(error)) this.#drop(entry, error);
        else this.#deps.logger.debug(`cannot verify a waiting ${this.#kind}: ${messageOf(error)}`);
      });
    }
    this.#isVerifying = false;
  }

  /** Throws only database errors, since the caller's block is stored even if this message fails. */
  async #resume(entry: Entry): Promise<void> {
    try {
      await this.#resuming.write(entry.resume);
    } catch (error) {
      this.#drop(entry, asVerityError(error, "WORKER_FAILED", `cannot check the ${this.#kind}`));
      if (isDatabaseError(error)) throw error;
      return;
    }
    this.#remove(entry);
    if (entry.root) await this.release(entry.root);
  }

  /** Until one copy of a block is proven, others may wait too: the first could be forged. */
  #holds({ id, root }: WaitingMessage): boolean {
    if (this.#entries.has(id)) return true;
    const isProvenCopy = (entry: Entry): boolean =>
      entry.root === root && this.#deps.verifier.hasPassed(entry.id);
    return root !== undefined && [...this.#entries.values()].some(isProvenCopy);
  }

  #hasRoomFor({ sizeBytes }: WaitingMessage): boolean {
    return this.size < this.#limit.entries && this.#sizeBytes + sizeBytes <= this.#limit.bytes;
  }

  /** Evicts an unverified or stale message first, then by source's and signer's share, then the newest. */
  #evictFor(added: WaitingMessage): void {
    const { verifier, forkChoice } = this.#deps;
    const entries = [...this.#entries.values()];
    const copies = new Map<Root, number>();
    for (const { root } of [...entries, added])
      if (root) copies.set(root, (copies.get(root) ?? 0) + 1);
    // A block that another waits for is never evicted, so a waiting chain loses its newest block
    // first. Extra copies of a block may be forged, and are evictable.
    const isNeededParent = (root: Root): boolean =>
      this.#byMissingRoot.has(root) && copies.get(root) === 1;
    const evictable = entries.filter(
      ({ resumed, root }) => !resumed && !(root && isNeededParent(root)),
    );
    const doubtful = evictable.filter(
      ({ id, slot }) => !verifier.hasPassed(id) || slot <= forkChoice.finalized.slot,
    );
    const pool = { entries, limit: this.#limit };
    const candidates = doubtful.length > 0 ? doubtful : evictable;
    const ofSource = ofLargestOwner(candidates, pool, ({ source }) => source);
    const evicted = ofLargestOwner(ofSource, pool, ({ signer }) => signer).at(-1);
    const full = `the pool of waiting ${this.#kind}s is full`;
    if (!evicted) throw new VerityError("BUSY", full);
    this.#giveUp(evicted, "LIMIT_EXCEEDED", full);
  }

  #expire(): void {
    const nowSlot = this.#deps.clock.slot();
    for (const entry of this.#entries.values()) {
      // A clock that is set back must not make a message wait for ever.
      if (entry.resumed || Math.abs(nowSlot - entry.sinceSlot) <= MAX_WAIT_SLOTS) continue;
      this.#giveUp(
        entry,
        "TIMEOUT",
        `${entry.missingRoot} did not come in ${MAX_WAIT_SLOTS} slots`,
      );
    }
  }

  #giveUp(entry: Entry, code: "LIMIT_EXCEEDED" | "TIMEOUT", message: string): void {
    const { slot, root, missingRoot } = entry;
    this.#drop(entry, new VerityError(code, message, { slot, missingRoot, ...(root && { root }) }));
  }

  #drop(entry: Entry, error: VerityError): void {
    const { calls, events, logger } = this.#deps;
    if (!this.#remove(entry) || calls.closing.aborted) return;
    const kind = this.#kind;
    // A flood of messages that never resume must not become a flood of warnings.
    // An invalid block from a peer is reported by `blockRejected` instead.
    const isReported = entry.onDropped && isRejection(error);
    const level = kind === "block" && entry.resumed && !isReported ? "warn" : "debug";
    logger[level](`dropped a waiting ${kind}: ${error.message}`);
    entry.onDropped?.(error);
    const detail = { kind, source: entry.source, verdict: verdictFor(error), error };
    events.emit({ name: "dropped", detail });
  }

  #remove(entry: Entry): boolean {
    const siblings = this.#byMissingRoot.get(entry.missingRoot);
    if (!siblings?.delete(entry)) return false;
    if (siblings.size === 0) this.#byMissingRoot.delete(entry.missingRoot);
    this.#entries.delete(entry.id);
    this.#unverified.delete(entry);
    this.#sizeBytes -= entry.sizeBytes;
    return true;
  }
}
