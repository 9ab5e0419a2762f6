import { hash } from "node:crypto";
import { writeUint32, writeUint64 } from "../../shared/bytes.js";
import { FORK_DIGEST } from "../../shared/constants.js";
import type { MessageKind } from "../../shared/net/messages.js";
import { decodeGossip } from "../../shared/wire/snappy.js";

interface Packed {
  readonly topic: string;
  readonly data: Uint8Array;
}

const MESSAGE_ID_BYTES = 20;

export function topicOf(kind: MessageKind, subnet = 0): string {
  const name = { block: "block", aggregate: "aggregation", attestation: `attestation_${subnet}` };
  return `/leanconsensus/${FORK_DIGEST}/${name[kind]}/ssz_snappy`;
}

/** Keeps the bytes that were decompressed for a message's id, since validation needs them again. */
const unpacked = new WeakMap<Packed, Uint8Array | undefined>();

/** The SSZ in a message, or `undefined` if it does not unpack. */
export function unpack(message: Packed): Uint8Array | undefined {
  if (!unpacked.has(message)) {
    try {
      unpacked.set(message, decodeGossip(message.data));
    } catch {
      unpacked.set(message, undefined);
    }
  }
  return unpacked.get(message);
}

export function messageId(message: Packed): Uint8Array {
  const ssz = unpack(message);
  const topic = Buffer.from(message.topic);
  const prefix = Buffer.allocUnsafe(12);
  writeUint32(prefix, 0, ssz ? 1 : 0);
  writeUint64(prefix, 4, topic.length);
  const hashed = Buffer.concat([prefix, topic, ssz ?? message.data]);
  return hash("sha256", hashed, "buffer").subarray(0, MESSAGE_ID_BYTES);
}
