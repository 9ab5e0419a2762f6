import {
  BitListType,
  ByteListType,
  ByteVectorType,
  ContainerType,
  ListCompositeType,
  type Type,
} from "@chainsafe/ssz";
import type { Context } from "hono";
import { accepts } from "hono/accepts";
import { asBuffer } from "../../shared/bytes.js";
import { present } from "../../shared/errors.js";
import { Layout, OFFSET_BYTES } from "../../shared/ssz/layout.js";
import { gather, JSON_TYPE, sendJson } from "./large-json.js";

const SSZ = "application/octet-stream";
const HEX_PAGE_BYTES = 32_768;

const snakeCase = (name: string): string =>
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

/** Straight from the bytes and a little at a time: a state's history is megabytes of roots. */
function* jsonOf(type: Type<unknown>, bytes: Buffer): Generator<string> {
  let separator = "";
  if (type instanceof ContainerType) {
    const fields = new Layout<string>(type).split(bytes);
    yield "{";
    for (const [name, fieldType] of Object.entries<Type<unknown>>(type.fields)) {
      yield `${separator}"${snakeCase(name)}":`;
      yield* jsonOf(fieldType, present(fields[name], "a field"));
      separator = ",";
    }
    yield "}";
  } else if (type instanceof ListCompositeType) {
    yield "[";
    for (const item of itemsOf(bytes, type.elementType.fixedSize)) {
      yield separator;
      yield* jsonOf(type.elementType, item);
      separator = ",";
    }
    yield "]";
  } else if ([ByteVectorType, ByteListType, BitListType].some((kind) => type instanceof kind)) {
    yield* hexOf(bytes);
  } else {
    yield JSON.stringify(type.toJson(type.deserialize(bytes)));
  }
}

/** SSZ, unless JSON is preferred. That is SSZ's canonical JSON, where a uint64 is a string. */
export async function sendContainer(
  c: Context,
  type: Type<unknown>,
  ssz: Uint8Array,
): Promise<Response> {
  c.header("Vary", "Accept");
  const wanted = accepts(c, { header: "Accept", supports: [SSZ, JSON_TYPE], default: SSZ });
  if (wanted === SSZ) return c.body(ssz as Uint8Array<ArrayBuffer>, 200, { "Content-Type": SSZ });
  return sendJson(c, await gather(jsonOf(type, asBuffer(ssz))));
}
