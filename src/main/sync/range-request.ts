import { setImmediate } from "node:timers/promises";
import { MIB } from "../../shared/constants.js";
import { messageOf, VerityError } from "../../shared/errors.js";
import { encodeBlocksByRangeRequest, type PeerStatus } from "../../shared/wire/requests.js";
import type { ChunkReader } from "./chunk-reader.js";
import type { Download, SlotRange } from "./machine/terms.js";

/** A source of blocks. */
export interface SyncPeer {
  /** Names the peer in reports. */
  readonly id: string;
  /** What it said in the handshake. */
  readonly status: PeerStatus;
  /** Sends the bytes of a BlocksByRange request. `signal` aborts when the answer is no longer wanted. */
  requestRange(
    request: Uint8Array,
    signal: AbortSignal,
  ): AsyncIterable<Uint8Array> | Promise<AsyncIterable<Uint8Array>>;
}

/** A transport that never waits would otherwise keep timers from running, time-outs among them. */
const BYTES_PER_TURN = MIB;
const MIN_PIECE_BYTES = 4096;

async function* piecesFrom(
  peer: SyncPeer,
  { from, to }: SlotRange,
  signal: AbortSignal,
): AsyncGenerator<Uint8Array> {
  try {
    for await (const piece of await peer.requestRange(
      encodeBlocksByRangeRequest(from, to - from),
      signal,
    )) {
      if (!(piece instanceof Uint8Array)) throw new Error(`it gave ${typeof piece}s, not bytes`);
      yield piece;
    }
  } catch (cause) {
    // A transport may throw the engine's own errors, which must not pass for this database's.
    throw new VerityError("SOURCE_FAILED", `the request failed: ${messageOf(cause)}`, { cause });
  }
}

/** Reads a response as fast as it comes, so that a slow import never runs out the server's time. */
export async function requestRange(
  peer: SyncPeer,
  range: SlotRange,
  reader: ChunkReader,
  signal: AbortSignal,
  onBlock: (block: Download) => void,
): Promise<void> {
  let turnBytes = 0;
  for await (const piece of piecesFrom(peer, range, signal)) {
    if (signal.aborted) return;
    for (const block of reader.read(piece)) onBlock(block);
    if (signal.aborted) return;
    turnBytes += Math.max(piece.length, MIN_PIECE_BYTES);
    if (turnBytes < BYTES_PER_TURN) continue;
    turnBytes = 0;
    await setImmediate();
  }
  reader.end();
}
