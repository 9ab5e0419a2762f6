import {
  type Database,
  decodeStatusResponse,
  encodeStatusRequest,
  PeerSet,
  type PeerStatus,
  type Root,
} from "../../index.js";
import { ZERO_ROOT } from "../../shared/bytes.js";
import { RESPONSE_TIMEOUT_MS } from "../../shared/constants.js";
import { messageOf } from "../../shared/errors.js";
import { KIB } from "../../shared/net/limits.js";
import { readLimited } from "../files/read-limited.js";
import { type FinalityConflict, findFinalityConflict } from "./finality-conflict.js";
import type { Link } from "./link.js";

/** A connected peer whose blocks and votes this node takes. */
export interface Source {
  readonly id: string;
  status?: PeerStatus;
  /** How its Status contradicts what this node takes as final. */
  conflict?: string;
  /** Set if its head does not descend from this node's finalized block. */
  finalityConflict?: FinalityConflict;
  /** Why it has told no Status yet. */
  silence?: string;
  isBeingAsked?: boolean;
  askedAtMs?: number;
}

export interface StatusListener {
  /** Runs before a sync hears of the head, so that it does not fetch a block that is here already. */
  reported(head: Root): Promise<void>;
  noted(isFirst: boolean): void;
}

const MAX_STATUS_RESPONSE_BYTES = 4 * KIB;
/** However many blocks a peer delivers, it is not asked more often than this. */
const MIN_ASK_MS = 50;

/** The connected peers, and what those that are believed say of their chains. */
export class PeerBook {
  /** The sources that have told a Status which fits this node's anchor. */
  readonly forSync = new PeerSet();
  readonly #db: Database;
  readonly #link: Link;
  readonly #listed: ReadonlySet<string>;
  readonly #listener: StatusListener;
  readonly #connected = new Set<string>();
  readonly #sources = new Map<string, Source>();

  constructor(db: Database, link: Link, listed: ReadonlySet<string>, listener: StatusListener) {
    this.#db = db;
    this.#link = link;
    this.#listed = listed;
    this.#listener = listener;
  }

  get size(): number {
    return this.#connected.size;
  }

  sources(): Source[] {
    return [...this.#sources.values()];
  }

  /** A second connection may come from a peer that has restarted, so it is greeted again. */
  add(id: string): void {
    this.#connected.add(id);
    const source: Source = { ...this.#sources.get(id), id };
    if (this.#db.verifies || this.#listed.has(id)) this.#sources.set(id, source);
    // A stranger is greeted too: that is how it learns of this node's chain.
    void this.#ask(source);
  }

  remove(id: string): void {
    this.#connected.delete(id);
    this.#sources.delete(id);
    this.forSync.delete(id);
  }

  clear(): void {
    for (const id of this.#connected) this.remove(id);
  }

  /** Peers tell their Status on connecting, and never again unless they are asked. */
  askAll(): void {
    for (const source of this.#sources.values()) if (!source.isBeingAsked) void this.#ask(source);
  }

  /** Resolves once the answer has been taken in, or at once if the peer was asked a moment ago. */
  async ask(id: string): Promise<void> {
    const source = this.#sources.get(id);
    const isDue = performance.now() - (source?.askedAtMs ?? 0) >= MIN_ASK_MS;
    if (source && !source.isBeingAsked && isDue) await this.#ask(source);
  }

  async #ask(source: Source): Promise<void> {
    source.askedAtMs = performance.now();
    source.isBeingAsked = true;
    try {
      const request = encodeStatusRequest(this.#db.status());
      const signal = AbortSignal.timeout(RESPONSE_TIMEOUT_MS);
      const response = this.#link.request(source.id, "status", request, signal);
      const bytes = await readLimited(response, MAX_STATUS_RESPONSE_BYTES, "a Status");
      await this.#note(source, decodeStatusResponse(bytes));
    } catch (error) {
      if (!source.status) source.silence = messageOf(error);
      this.#db.logger.debug(`no Status from ${source.id}: ${messageOf(error)}`);
    } finally {
      source.isBeingAsked = false;
    }
  }

  async #note(source: Source, status: PeerStatus): Promise<void> {
    const { id } = source;
    if (this.#sources.get(id) !== source) return;
    await this.#listener.reported(status.head.root);
    const conflict = await this.#conflictOf(status);
    const finalityConflict = await findFinalityConflict(
      this.#db,
      status.head,
      source.finalityConflict,
    );
    if (this.#sources.get(id) !== source) return;
    const isFirst = !source.status;
    Object.assign(source, { status, conflict, finalityConflict, silence: undefined });
    // Finality can move sideways, so a branch that parts from ours above the anchor may yet win.
    if (conflict && status.finalized.slot === this.#db.status().anchor.slot)
      this.forSync.delete(id);
    else
      this.forSync.set({
        id,
        status,
        requestRange: (request, signal) => this.#link.request(id, "blocksByRange", request, signal),
      });
    this.#listener.noted(isFirst);
  }

  /** Status names no chain, but what both sides take as final is normally the same block. */
  async #conflictOf({ finalized: { slot, root } }: PeerStatus): Promise<string | undefined> {
    const { anchor, finalized } = this.#db.status();
    if (root === ZERO_ROOT || slot < anchor.slot || slot > finalized.slot) return undefined;
    if ((await this.#db.getHeader(slot))?.root === root) return undefined;
    return slot === 0 ? "has another genesis" : `has finalized another block at slot ${slot}`;
  }
}
