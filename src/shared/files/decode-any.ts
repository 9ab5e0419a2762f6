// The usual ways in which a file comes to hold something other than what is wanted.
import { asBuffer } from "../bytes.js";
import { decodeError, hasCode, messageOf, type PeerErrorCode } from "../errors.js";
import { decodeResponse, peerError, RESPONSE_CODES } from "../wire/chunks.js";
import { decodeGossip } from "../wire/snappy.js";
import { type DecodedValue, identifySsz } from "./identify-ssz.js";

const SAMPLE_BYTES = 256;

/** Told from the first bytes. Every SSZ container of the protocol has a zero among those. */
function isText(bytes: Uint8Array): boolean {
  const start = asBuffer(bytes).toString("latin1", 0, SAMPLE_BYTES);
  const isUtf16 = /^(\xff\xfe|\xfe\xff)?(([\s -~]\0)+|(\0[\s -~])+)$/.test(start);
  return isUtf16 || /^[\s -\xff]+$/.test(start);
}

/** A clause on what bytes that are no SSZ seem to be, if that can be told. */
export function describeFormat(bytes: Uint8Array): string | undefined {
  if (bytes[0] === 0x1f && bytes[1] === 0x8b) return "is gzipped; unpack it first";
  return isText(bytes) ? "is text, such as JSON, hex or YAML, and binary SSZ is needed" : undefined;
}

/** What some bytes hold. */
export interface Decoded {
  /** Plain SSZ and a gossip message hold one value, and a response any number. */
  readonly encoding: "ssz" | "gossip" | "response";
  /** In their order. */
  readonly values: readonly DecodedValue[];
  /** The error chunk that a response ends with. */
  readonly error?: { readonly code: PeerErrorCode; readonly message: string };
}

/** Most bytes of the right length fit a container of fixed size, so those come last. */
const PLAIN_TYPES = [
  "SignedBlock",
  "Block",
  "State",
  "SignedAggregatedAttestation",
  "AggregatedAttestation",
  "SignedAttestation",
  "TestSchemeSignedAttestation",
] as const;

/** Bounds the memory of a response that is highly compressed. */
const MAX_UNPACKED_BYTES = 2 ** 28;

function asResponse(bytes: Buffer): Decoded {
  const values: DecodedValue[] = [];
  let sizeBytes = 0;
  try {
    for (const chunk of decodeResponse(bytes)) {
      if (chunk.code !== RESPONSE_CODES.SUCCESS) {
        const { code, message } = peerError(chunk);
        return { encoding: "response", values, error: { code: code as PeerErrorCode, message } };
      }
      sizeBytes += chunk.payload.length;
      if (sizeBytes > MAX_UNPACKED_BYTES)
        throw decodeError(`it unpacks to more than ${MAX_UNPACKED_BYTES} bytes`);
      values.push(identifySsz(chunk.payload, ["SignedBlock", "Status"]));
    }
  } catch (error) {
    if (values.length === 0 || !hasCode(error, "DECODE_ERROR")) throw error;
    throw decodeError(`after ${values.length} whole chunks, ${messageOf(error)}`);
  }
  return { encoding: "response", values };
}

/**
 * Finds out what some bytes are: a block, a state or a vote, as SSZ or as a gossip message, or else a
 * response. If nothing fits, it throws `DECODE_ERROR` with the types that it tried.
 */
export function decodeAny(input: Uint8Array): Decoded {
  if (input.length === 0) throw decodeError("it is empty");
  const bytes = asBuffer(input);
  const readers: Record<string, () => Decoded> = {
    "a response": () => asResponse(bytes),
    SSZ: () => ({ encoding: "ssz", values: [identifySsz(bytes, PLAIN_TYPES)] }),
    "a gossip message": () => ({
      encoding: "gossip",
      values: [identifySsz(decodeGossip(bytes), PLAIN_TYPES)],
    }),
  };
  const reasons: string[] = [];
  for (const [what, read] of Object.entries(readers)) {
    try {
      return read();
    } catch (error) {
      if (!hasCode(error, "DECODE_ERROR")) throw error;
      reasons.push(`It is not ${what}: ${messageOf(error)}.`);
    }
  }
  const format = describeFormat(bytes);
  throw decodeError([`no type fits.${format ? ` It ${format}.` : ""}`, ...reasons].join("\n"));
}
