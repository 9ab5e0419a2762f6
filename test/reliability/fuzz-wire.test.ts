import { expect } from "vitest";
import { generateChain } from "../../src/main/testing/generate/generate-chain.js";
import type { Random } from "../../src/main/testing/generate/random.js";
import { sameBytes, ZERO_ROOT } from "../../src/shared/bytes.js";
import { MAX_PAYLOAD_BYTES } from "../../src/shared/constants.js";
import { isRejection, VerityError } from "../../src/shared/errors.js";
import { ChunkScanner } from "../../src/shared/wire/chunk-scanner.js";
import {
  decodeRequest,
  decodeResponse,
  encodeChunk,
  encodeRequest,
} from "../../src/shared/wire/chunks.js";
import {
  encodeBlocksByRangeRequest,
  encodeBlocksByRootRequest,
  encodeStatusRequest,
} from "../../src/shared/wire/requests.js";
import { declaredLength, decodeGossip, encodeGossip } from "../../src/shared/wire/snappy.js";
import { encodeVarint, readVarint } from "../../src/shared/wire/varint.js";
import { collect, importAll, responseOf } from "../support/engine.js";
import { chance, check, pick, randomPieces } from "./support/cases.js";
import { withDatabase } from "./support/database.js";
import { mutate, unlessRefused } from "./support/mutate.js";

const plan = { quick: 2000, soak: 60_000, unit: "inputs" };
const chain = generateChain({ slots: 6, validators: 4, proofBytes: 30 });
const { genesis } = chain;
const blocks = [...chain.blocks()];

/** Compressible, and now and then longer than a frame. */
const payloadOf = (random: Random) =>
  Buffer.alloc(pick(random, [0, 1, 90, 90, 700, 700, 66_000]), random.bytes(random.integer(1, 60)));

check("a mutated varint is the sum of its digits, or is refused", plan, (random) => {
  const bytes = mutate(
    random,
    encodeVarint(random.bytes(8).readBigUInt64LE() >> BigInt(random.integer(0, 63))),
  );
  const end = bytes.findIndex((byte) => byte < 0x80) + 1;
  const digits = [...bytes.subarray(0, end)];
  const value = digits.reduceRight((sum, byte) => sum * 128n + BigInt(byte % 128), 0n);
  const isValid = end > 0 && end <= 10 && value < 2n ** 64n;
  expect(unlessRefused(() => readVarint(bytes, 0))).toEqual(isValid ? { value, end } : undefined);
});

check("mutated frames give the payload that was sent, or are refused", plan, (random) => {
  const payload = payloadOf(random);
  expect(sameBytes(decodeRequest(encodeRequest(payload)), payload)).toBe(true);
  // No checksum covers the length: with it lowered to match, a cut between frames is valid.
  const declaredPart = (bytes: Buffer, lengthAt: number) =>
    payload.subarray(0, Number(readVarint(bytes, lengthAt)!.value));

  const request = mutate(random, encodeRequest(payload));
  const decoded = unlessRefused(() => decodeRequest(request));
  if (decoded) expect(sameBytes(decoded, declaredPart(request, 0))).toBe(true);

  const response = mutate(random, encodeChunk(0, payload, chance(random, 0.5)));
  for (const chunk of unlessRefused(() => [...decodeResponse(response)]) ?? [])
    expect(sameBytes(chunk.payload, declaredPart(response, 1))).toBe(true);
});

check("a mutated chunk is measured alike however it arrives", plan, (random) => {
  const bytes = mutate(random, encodeChunk(0, payloadOf(random), chance(random, 0.5)));
  const scanner = () => new ChunkScanner(MAX_PAYLOAD_BYTES, "response");
  const inSteps = () => {
    const resumed = scanner();
    for (let available = 0; ; available += random.integer(1, 1 + (available >> 2))) {
      // What has not arrived yet must not be looked at.
      const arrived = bytes.subarray(0, available);
      const extent = resumed.scan(arrived, arrived.length);
      if (extent || available >= bytes.length) return extent ?? "incomplete";
    }
  };
  const atOnce = () => scanner().scan(bytes, bytes.length) ?? "incomplete";
  expect(unlessRefused(inSteps)).toEqual(unlessRefused(atOnce));
});

check("a mutated gossip message has its declared length, or is refused", plan, (random) => {
  const message = mutate(random, encodeGossip(payloadOf(random)));
  const payload = unlessRefused(() => decodeGossip(message));
  if (!payload) return;
  expect(payload.length).toBe(declaredLength(message));
  expect(payload.length).toBeLessThanOrEqual(MAX_PAYLOAD_BYTES);
});

const REQUESTS_PER_CASE = 300;

check(
  "a mutated request gets stored blocks or an error chunk",
  { quick: 2, soak: 60, unit: "inputs" },
  (random) =>
    withDatabase({ genesis, serveAllProofs: true }, async (db) => {
      await importAll(db, chain.response());
      const requests = [
        [db.serve.status, encodeStatusRequest(db.status())],
        [db.serve.blocksByRange, encodeBlocksByRangeRequest(1, 4)],
        [db.serve.blocksByRoot, encodeBlocksByRootRequest([blocks[2]!.root, ZERO_ROOT])],
      ] as const;
      const status = decodeRequest(requests[0][1]);
      const answers = [status, ...blocks.map(({ ssz }) => ssz)];
      for (let count = 0; count < REQUESTS_PER_CASE; count++) {
        const [respond, valid] = pick(random, requests);
        const request = chance(random, 0.5)
          ? mutate(random, valid)
          : encodeRequest(mutate(random, decodeRequest(valid)));
        for (const { code, payload } of decodeResponse(await collect(respond(request)))) {
          if (code === 0) expect(answers.some((answer) => sameBytes(answer, payload))).toBe(true);
          else expect(code).toBe(1);
        }
      }
      return REQUESTS_PER_CASE;
    }),
);

check(
  "a mutated response stores only true blocks, and says why it stopped",
  { quick: 100, soak: 2000, unit: "inputs", tags: "long" },
  (random) =>
    withDatabase({ genesis }, async (db) => {
      const victim = pick(random, blocks);
      const response = chance(random, 0.5)
        ? mutate(random, responseOf(blocks))
        : responseOf(
            blocks.map((block) => (block === victim ? { ssz: mutate(random, block.ssz) } : block)),
          );
      const { failure, imported } = await db.importResponse(randomPieces(random, response));
      if (failure && !isRejection(new VerityError(failure.code, "")))
        expect(["INVALID_REQUEST", "SERVER_ERROR", "RESOURCE_UNAVAILABLE"]).toContain(failure.code);
      const stored = (await db.getForkChoiceTree(1)).map(({ root }) => root);
      expect(stored).toEqual(blocks.slice(0, imported).map(({ root }) => root));
    }),
);
