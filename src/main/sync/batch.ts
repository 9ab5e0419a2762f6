import type { Root } from "../../shared/bytes.js";
import { exactSlot, VerityError } from "../../shared/errors.js";
import type { BlockIdentity } from "../../shared/merkle/block-roots.js";
import type { ReceivedChunk } from "../ingest/response-reader.js";
import type { PeerState } from "./peer-state.js";

/** The slots from `from` up to, but not including, `to`. */
export interface SlotRange {
  from: number;
  to: number;
}

/** A downloaded block, which has not been checked. It holds the buffer of its chunk. */
export interface Download extends BlockIdentity {
  readonly peer: PeerState;
  readonly hasProof: boolean;
  readonly chunk: ReceivedChunk;
}

export const MAX_BATCH_SLOTS = 256;
/** The buffer that a request by root starts with, which holds a real block. */
export const LOOKUP_BYTES = 256 * 1024;
/** Made once: `abort` would otherwise take a stack trace for every request. */
export const NOT_WANTED = new DOMException("the answer is no longer wanted", "AbortError");

/** What one request asks for: a range of slots, or with `root` one block. */
export class Batch implements SlotRange {
  state: "queued" | "downloading" | "downloaded" = "queued";
  from: number;
  to: number;
  readonly root: Root | undefined;
  /** The only peer that may be asked, if there is one. */
  readonly pinnedTo: PeerState | undefined;
  peer: PeerState | undefined;
  /** The chunks that have arrived since the last step, each with its block as far as the proof. */
  readonly chunks: { readonly chunk: ReceivedChunk; readonly ssz: Buffer }[] = [];
  /** The blocks that are identified and not yet processed. */
  readonly blocks: Download[] = [];
  /** Totals of the blocks that are identified. */
  readonly received: { count: number; bytes: number; last?: Download } = { count: 0, bytes: 0 };
  readonly request = new AbortController();
  /** Set once the response has ended. */
  result: { readonly error?: unknown } | undefined;
  times = { startedMs: 0, lastDataMs: 0, blockedMs: 0 };
  /** The size of the buffers that its answer is read into. */
  bufferBytes = 0;

  constructor({ from, to }: SlotRange, pinnedTo?: PeerState, root?: Root) {
    this.from = from;
    this.to = to;
    this.root = root;
    this.pinnedTo = this.peer = pinnedTo;
  }

  /** Throws if the block has no place in the answer. A peer that serves side blocks may have several in a slot. */
  add(block: Download): void {
    const { from, to, root, received } = this;
    const first = received.last?.slot ?? from;
    const isNew = block.root !== received.last?.root && received.count <= 4 * (to - from) + 8;
    if (!isNew || (root ? block.root !== root : block.slot < first || block.slot >= to)) {
      const message = `${block.root} came where ${root ?? `a new block of slots ${first} to ${to - 1}`} was due`;
      throw new VerityError("BLOCK_OUTSIDE_REQUEST", message, exactSlot(block.slot));
    }
    this.chunks.shift();
    this.blocks.push(block);
    received.count++;
    received.bytes += block.chunk.end - block.chunk.start;
    received.last = block;
  }

  /** Cancels the request. An answer may end early, so this returns what takes its place in the queue. */
  end(isEmptyAnswer = false): Batch[] {
    const { last } = this.received;
    this.state = "downloaded";
    this.request.abort(NOT_WANTED);
    for (const { chunk } of this.chunks.splice(0)) chunk.buffer.release();
    if (isEmptyAnswer || (last && (this.root || last.slot + 1 === this.to))) return [this];
    const from = last ? last.slot + 1 : this.from;
    const rest = new Batch({ from, to: this.to }, this.pinnedTo, this.root);
    this.to = rest.from;
    return last ? [this, rest] : [rest];
  }

  drop(): void {
    this.end(true);
    for (const { chunk } of this.blocks.splice(0)) chunk.buffer.release();
  }
}
