import { createHash } from "node:crypto";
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
  const prefix = Buffer.alloc(12);
  prefix.writeUInt32LE(ssz ? 1 : 0);
  prefix.writeBigUInt64LE(BigInt(Buffer.byteLength(message.topic)), 4);
  return createHash("sha256")
    .update(prefix)
    .update(message.topic)
    .update(ssz ?? message.data)
    .digest()
    .subarray(0, MESSAGE_ID_BYTES);
}
