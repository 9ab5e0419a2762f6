import type { Connection, Stream } from "@libp2p/interface";
import { MIB } from "../../shared/constants.js";
import { hangUp } from "./connections.js";
import { write } from "./quic-streams.js";

/** A write cannot be cancelled, so this much may still go out after the stream is aborted. */
const WRITE_BYTES = MIB;
/** Only the end of its connection frees the memory of a write that the peer leaves unread. */
const UNREAD_WRITE_MS = 20_000;

/** Sends bytes whose memory is used again afterwards. However it settles, QUIC no longer reads them. */
export async function sendSharedBytes(
  stream: Stream,
  connection: Connection,
  bytes: Uint8Array,
  onWritten: () => void,
): Promise<void> {
  const stuck = setTimeout(() => hangUp(connection), UNREAD_WRITE_MS);
  try {
    for (let at = 0; at < bytes.length; at += WRITE_BYTES) {
      if (stream.status !== "open") throw new Error("the stream was cut off");
      await write(stream, bytes.subarray(at, at + WRITE_BYTES));
      stuck.refresh();
      onWritten();
    }
  } finally {
    clearTimeout(stuck);
  }
}
