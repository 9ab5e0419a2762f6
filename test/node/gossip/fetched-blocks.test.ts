import { expect, test } from "vitest";
import {
  type ByteSource,
  decodeResponse,
  fromHex,
  identifyBlock,
  toHex,
} from "../../../src/index.js";
import { encodeChunk, encodeErrorChunk } from "../../../src/shared/wire/chunks.js";
import { generateChain } from "../../../src/testing.js";
import { responseOf } from "../../support/engine.js";
import { sha256 } from "../../support/files.js";
import { a1, a2, rejectedAs } from "../../support/test-node.js";

async function decoded(source: ByteSource) {
  const blocks: Uint8Array[] = [];
  let code: string | undefined;
  try {
    for await (const ssz of decodeResponse(source)) blocks.push(ssz);
  } catch (error: any) {
    code = error.code;
  }
  return { digests: blocks.map(sha256), code };
}

/** Every piece lies in the same memory, as those of a socket may. */
function* inPieces(bytes: Buffer, size: number) {
  const piece = Buffer.alloc(size);
  for (let at = 0; at < bytes.length; at += size) yield piece.subarray(0, bytes.copy(piece, 0, at));
}

test.each([7, 65_536, 10_000_000])("a response decodes in pieces of %i bytes", async (size) => {
  const blocks = [a1, ...generateChain({ slots: 3, validators: 4 }).blocks(), a2];
  const response = Buffer.concat(blocks.map(({ ssz }, at) => encodeChunk(0, ssz, at % 2 === 0)));
  const digests = blocks.map(({ ssz }) => sha256(ssz));
  expect(await decoded(inPieces(response, size))).toEqual({ digests, code: undefined });
});

test.each([
  ["RESOURCE_UNAVAILABLE", encodeErrorChunk("RESOURCE_UNAVAILABLE", "pruned")],
  ["DECODE_ERROR", responseOf([a2]).subarray(0, -1)],
  ["DECODE_ERROR", responseOf([a2]).fill(9, 40, 50)],
  ["DECODE_ERROR", Buffer.from("00ffffffff7f", "hex")],
  ["INVALID_ARGUMENT", "text" as never],
])("%s comes after the blocks before it", async (code, rest) => {
  expect(await decoded([responseOf([a1]), rest])).toEqual({ digests: [sha256(a1.ssz)], code });
});

test("a block tells its root and its parent", () => {
  expect(identifyBlock(a2.ssz)).toEqual({ slot: 2, root: a2.root, parentRoot: a1.root });
  expect(() => identifyBlock(a2.ssz.subarray(1))).toThrow(
    expect.objectContaining(rejectedAs("DECODE_ERROR")),
  );
});

test("hex is read whole or not at all", () => {
  expect(toHex(fromHex("0x00Ab"))).toBe("0x00ab");
  for (const text of ["00ab", "0x0ab", "0x00zz", "0x00 ", ""])
    expect(() => fromHex(text)).toThrow(expect.objectContaining(rejectedAs("INVALID_ARGUMENT")));
});
