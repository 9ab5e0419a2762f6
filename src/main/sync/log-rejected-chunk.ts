import { payloadOf } from "../../shared/wire/chunks.js";
import type { RejectionLog } from "../diagnostics/rejection-log.js";
import type { ReceivedChunk } from "../ingest/response-reader.js";
import type { SyncPeer } from "./peer-set.js";

export function logRejectedChunk(
  rejections: RejectionLog,
  chunk: ReceivedChunk,
  error: unknown,
  { id, client }: SyncPeer,
): void {
  let ssz: Uint8Array;
  try {
    ssz = payloadOf(chunk.buffer.bytes, chunk);
  } catch {
    // A chunk that does not unpack holds no block.
    return;
  }
  rejections.add(ssz, error, { peer: id, client });
}
