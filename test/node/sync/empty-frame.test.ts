import { expect, test } from "vitest";
import {
  decodeRequest,
  decodeResponse,
  encodeChunk,
  encodeRequest,
} from "../../../src/shared/wire/chunks.js";
import { maskedCrc } from "../../../src/shared/wire/frames.js";

const nothing = Buffer.alloc(0);
const crc = Buffer.alloc(4);
crc.writeUInt32LE(maskedCrc(nothing));

test.each([
  ["plain", Buffer.of(1, 4, 0, 0, ...crc)],
  ["compressed", Buffer.of(0, 5, 0, 0, ...crc, 0)],
])("an empty payload reads the same with an empty %s frame after it", (_, frame) => {
  const full = encodeChunk(0, Buffer.of(1, 2, 3, 4, 5));
  const chunks = [...decodeResponse(Buffer.concat([encodeChunk(0, nothing), frame, full]))];
  expect(chunks.map(({ payload }) => payload.length)).toEqual([0, 5]);
  expect(decodeRequest(Buffer.concat([encodeRequest(nothing), frame]))).toEqual(nothing);
  expect(() => [...decodeResponse(Buffer.concat([full, frame]))]).toThrow();
});
