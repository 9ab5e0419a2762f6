import { payloadOf } from "../../shared/wire/chunks.js";
import type { ReceivedChunk } from "../ingest/response-reader.js";

/** It is `undefined` for a chunk that does not unpack, which holds no block. */
export function wholePayloadOf(chunk: ReceivedChunk): Uint8Array | undefined {
  try {
    return payloadOf(chunk.buffer.bytes, chunk);
  } catch {
    return undefined;
  }
}
