// The usual ways in which a file comes to hold something other than what is wanted.
import { asBuffer } from "../../shared/bytes.js";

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
