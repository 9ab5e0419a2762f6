import { LRUCache } from "lru-cache";
import {
  type Database,
  decodeResponse,
  encodeBlocksByRootRequest,
  type Root,
} from "../../index.js";
import { RESPONSE_TIMEOUT_MS } from "../../shared/constants.js";
import { messageOf } from "../../shared/errors.js";
import { pause } from "../../shared/net/backoff.js";
import type { MessageKind } from "../../shared/net/messages.js";
import { type DecodedBlock, decodeBlock } from "../../shared/tasks/block-record.js";
import { type HeldBlock, HeldBlocks } from "./held-blocks.js";
import type { Link } from "./link.js";
import type { PeerBook } from "./peer-book.js";

export interface IntakeParts {
  readonly db: Database;
  readonly link: Link;
  readonly book: PeerBook;
  readonly keepSignature: boolean;
  /** Whether a block waits until a listed peer's Status vouches for it. */
  readonly needsVouching: boolean;
  readonly closing: AbortSignal;
  /** Ranges then bring the missing blocks far sooner than one request for each. */
  isFarBehind(): boolean;
  onFetched(): void;
}

/** A peer that leaves its requests open stalls no more than these. */
const FETCHES_PER_PEER = 2;
/** The SSZ offset, and nothing after it. */
const EMPTY_PROOF_BYTES = 4;
const MAX_REMEMBERED = 4096;
/** How soon a peer that did not send a block is asked for it again. */
const ASK_AGAIN_MS = 30_000;

/** A peer needs about 150 ms to verify a block that it has forwarded. These add up to two seconds. */
const STATUS_WAITS_MS = [100, 100, 100, 150, 150, 200, 400, 800];

interface Delivered extends HeldBlock {
  isAccepted?: Promise<boolean>;
}

function blockIn(ssz: Uint8Array): DecodedBlock | undefined {
  try {
    return decodeBlock(ssz);
  } catch {
    return undefined;
  }
}

/** Hands peers' messages to the database, and fetches by root the blocks that they depend on. */
export class Intake {
  readonly #parts: IntakeParts;
  readonly #asked = new LRUCache<string, true>({ max: MAX_REMEMBERED, ttl: ASK_AGAIN_MS });
  readonly #fetching = new Set<{ readonly root: Root; readonly peer: string }>();
  readonly #held = new HeldBlocks<Delivered>();

  constructor(parts: IntakeParts) {
    this.#parts = parts;
  }

  /** Returns whether the message was accepted. */
  async receive(peer: string, kind: MessageKind, ssz: Uint8Array): Promise<boolean> {
    const { db, book, needsVouching, closing } = this.#parts;
    // What does not decode goes on to be rejected.
    const block = needsVouching && kind === "block" ? blockIn(ssz) : undefined;
    if (!block) return this.#submit(peer, kind, ssz);
    if (await db.getHeader(block.root)) return false;
    const delivered: Delivered = { root: block.root, parentRoot: block.parentRoot, ssz, peer };
    await this.#import(this.#held.add(delivered));
    for (const waitMs of [0, ...STATUS_WAITS_MS]) {
      if (waitMs > 0 && this.#held.has(block.root)) await pause(waitMs, closing);
      if (closing.aborted || !this.#held.has(block.root)) break;
      await book.ask(peer);
    }
    return delivered.isAccepted ?? false;
  }

  /** A believed peer reports `head`. Resolves once the blocks that were held for that are in. */
  async vouchFor(head: Root): Promise<void> {
    if (this.#parts.needsVouching) await this.#import(this.#held.vouchFor(head));
  }

  async #import(blocks: readonly Delivered[]): Promise<void> {
    let earlier: Promise<unknown> = Promise.resolve();
    for (const block of blocks) {
      block.isAccepted = earlier.then(() => this.#submit(block.peer, "block", block.ssz));
      earlier = block.isAccepted;
    }
    await earlier;
  }

  async #submit(peer: string, kind: MessageKind, ssz: Uint8Array): Promise<boolean> {
    const { db, link, keepSignature } = this.#parts;
    const { verdict, code, message, missingRoot } = await db.receiveGossip(kind, ssz, {
      source: peer,
      keepSignature,
    });
    if (verdict === "reject") link.drop(peer, `sent an invalid ${kind} (${code}: ${message})`);
    // Whoever sent the message has the block, or would not have relayed it.
    if (missingRoot) this.#fetch(missingRoot, peer);
    return verdict === "accept";
  }

  /** Asks another peer for each block that is still missing. */
  retry(): void {
    const { db, book } = this.#parts;
    const sources = book.sources().filter(({ conflict }) => !conflict);
    for (const root of db.missingRoots()) {
      const isOpen = [...this.#fetching].some((fetch) => fetch.root === root);
      if (!isOpen) sources.some(({ id }) => this.#fetch(root, id));
    }
  }

  /** Returns whether the peer is asked. */
  #fetch(root: Root, peer: string): boolean {
    // A vote may name a block that no peer has accepted.
    if (this.#parts.needsVouching && !this.#held.isVouchedFor(root)) return false;
    const open = [...this.#fetching].filter((fetch) => fetch.peer === peer).length;
    const key = `${peer} ${root}`;
    if (open >= FETCHES_PER_PEER || this.#asked.has(key) || this.#parts.isFarBehind()) return false;
    this.#asked.set(key, true);
    const fetch = { root, peer };
    this.#fetching.add(fetch);
    this.#download(root, peer)
      .finally(() => this.#fetching.delete(fetch))
      .then((ssz) => ssz && this.receive(peer, "block", ssz))
      .catch((error: unknown) =>
        this.#parts.db.logger.debug(`no block ${root} from ${peer}: ${messageOf(error)}`),
      );
    return true;
  }

  async #download(root: Root, peer: string): Promise<Uint8Array | undefined> {
    const { db, link, onFetched } = this.#parts;
    const signal = AbortSignal.timeout(RESPONSE_TIMEOUT_MS);
    const response = link.request(peer, "blocksByRoot", encodeBlocksByRootRequest([root]), signal);
    for await (const ssz of decodeResponse(response)) {
      const block = blockIn(ssz);
      if (block?.root !== root) {
        link.drop(peer, `sent a block that ${block ? "was not asked for" : "does not decode"}`);
        break;
      }
      // An empty proof is an honest peer's way to say that it holds none.
      if (db.verifies && block.aggregate.length <= EMPTY_PROOF_BYTES) break;
      onFetched();
      return ssz;
    }
    return undefined;
  }
}
