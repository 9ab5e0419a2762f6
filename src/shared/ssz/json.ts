import {
  BitListType,
  ByteListType,
  ByteVectorType,
  ContainerType,
  ListCompositeType,
  type Type,
} from "@chainsafe/ssz";
import { present } from "../errors.js";
import { Layout, OFFSET_BYTES } from "./layout.js";

const HEX_PAGE_BYTES = 32_768;

/** A field's name as the protocol spells it. */
export const snakeCase = (name: string): string =>
  name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

function* hexOf(bytes: Buffer): Generator<string> {
  yield '"0x';
  for (let at = 0; at < bytes.length; at += HEX_PAGE_BYTES)
    yield bytes.toString("hex", at, at + HEX_PAGE_BYTES);
  yield '"';
}

/** The bytes of each item, which either has a fixed size or is found by its offset. */
function* itemsOf(list: Buffer, itemBytes: number | null): Generator<Buffer> {
  if (itemBytes !== null) {
    for (let at = 0; at < list.length; at += itemBytes) yield list.subarray(at, at + itemBytes);
    return;
  }
  const tableBytes = list.length > 0 ? list.readUInt32LE(0) : 0;
  for (let at = 0; at < tableBytes; at += OFFSET_BYTES) {
    const next = at + OFFSET_BYTES;
    yield list.subarray(
      list.readUInt32LE(at),
      next < tableBytes ? list.readUInt32LE(next) : undefined,
    );
  }
}

/**
 * SSZ's canonical JSON, where a uint64 is a string. It is made a little at a time, because a state's
 * history is megabytes of roots. `newline` starts each line, and is empty for JSON on one line.
 */
export function* sszToJson(type: Type<unknown>, bytes: Buffer, newline = ""): Generator<string> {
  const inner = newline && `${newline}  `;
  let separator = "";
  if (type instanceof ContainerType) {
    const fields = new Layout<string>(type).split(bytes);
    yield "{";
    for (const [name, fieldType] of Object.entries<Type<unknown>>(type.fields)) {
      yield `${separator}${inner}"${snakeCase(name)}":${newline && " "}`;
      yield* sszToJson(fieldType, present(fields[name], "a field"), inner);
      separator = ",";
    }
    yield `${newline}}`;
  } else if (type instanceof ListCompositeType) {
    yield "[";
    for (const item of itemsOf(bytes, type.elementType.fixedSize)) {
      yield separator + inner;
      yield* sszToJson(type.elementType, item, inner);
      separator = ",";
    }
    yield `${separator && newline}]`;
  } else if ([ByteVectorType, ByteListType, BitListType].some((kind) => type instanceof kind)) {
    yield* hexOf(bytes);
  } else {
    yield JSON.stringify(type.toJson(type.deserialize(bytes)));
  }
}

/** About a millisecond's work. */
const CHARACTERS_PER_PIECE = 65_536;

/** Joins many short texts into pieces that are each worth a write. */
export function* joinTexts(texts: Iterable<string>): Generator<Buffer> {
  let pending = "";
  for (const text of texts) {
    pending += text;
    if (pending.length < CHARACTERS_PER_PIECE) continue;
    yield Buffer.from(pending);
    pending = "";
  }
  yield Buffer.from(pending);
}
