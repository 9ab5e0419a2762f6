import { expect } from "vitest";
import type { Database } from "../../src/main/database/database.js";
import type { OpenOptions } from "../../src/main/database/options.js";
import type { SyncPeer } from "../../src/main/node/sync/peer-set.js";
import {
  type GenerateOptions,
  generateChain,
} from "../../src/main/testing/generate/generate-chain.js";
import { refOf } from "../../src/shared/bytes.js";
import { present } from "../../src/shared/errors.js";
import { BlocksByRangeRequest, SignedBlock } from "../../src/shared/ssz/containers.js";
import type { ByteSource } from "../../src/shared/wire/byte-source.js";
import { decodeRequest } from "../../src/shared/wire/chunks.js";
import { encodeVarint } from "../../src/shared/wire/varint.js";
import { importAll, open, responseOf } from "./engine.js";

interface Asked {
  readonly from: number;
  readonly to: number;
  readonly signal: AbortSignal;
}

/** A generated chain with tiny proofs, held in memory. */
export function smallChain(options: GenerateOptions) {
  const { genesis, blocks: generate } = generateChain({
    validators: 4,
    proofBytes: 64,
    ...options,
  });
  const blocks = [...generate()];
  const between = (from: number, to: number) =>
    blocks.filter(({ slot }) => from <= slot && slot <= to);
  const tip = refOf(present(blocks.at(-1), "the last block"));
  return {
    genesis,
    blocks,
    between,
    at: (slot: number) => present(between(slot, slot)[0], `the block of slot ${slot}`),
    tip,
    /** A peer that announces the tip. `answer` gets the blocks asked for, and gives the pieces. */
    peer: (
      id: string,
      answer: (asked: typeof blocks, range: Asked) => ByteSource = (asked) => [responseOf(asked)],
    ): SyncPeer => ({
      id,
      status: { head: tip, finalized: tip },
      async *requestRange(request, signal) {
        const { startSlot, count } = BlocksByRangeRequest.deserialize(decodeRequest(request));
        const [from, to] = [Number(startSlot), Number(startSlot + count)];
        yield* answer(between(from, to - 1), { from, to, signal });
      },
    }),
    response: (from = 0, to = options.slots) => [responseOf(between(from, to))],
    /** An engine that holds the whole chain, with its clock at the tip. */
    async engine(overrides: Partial<OpenOptions> = {}) {
      const db = await open({ genesis, clock: clockAt(genesis, options.slots), ...overrides });
      await importAll(db, [responseOf(blocks)]);
      return db;
    },
  };
}

export const clockAt =
  ({ genesisTime }: { genesisTime: number }, slot: number) =>
  () =>
    (genesisTime + 4 * slot) * 1000;

export const peerOf = (db: Database, id = "honest"): SyncPeer => ({
  id,
  status: db.status(),
  requestRange: (request) => db.serve.blocksByRange(request),
});

export function withWrongStateRoot({ ssz }: { ssz: Uint8Array }) {
  const signed = SignedBlock.deserialize(ssz);
  signed.block.stateRoot = new Uint8Array(32).fill(7);
  return { ssz: SignedBlock.serialize(signed) };
}

export function withoutProof({ ssz }: { ssz: Uint8Array }) {
  const proof = { proof: new Uint8Array() };
  return { ssz: SignedBlock.serialize({ ...SignedBlock.deserialize(ssz), proof }) };
}

/** Sends `pieces` and then neither sends nor ends. */
export async function* stallingAfter(...pieces: Uint8Array[]): AsyncGenerator<Uint8Array> {
  yield* pieces;
  await new Promise(() => {});
}

export async function checkpointOf(db: Database, slot: number) {
  const [state, block] = await Promise.all([db.getState(slot), db.getBlock(slot)]);
  expect(block?.ssz).toBeDefined();
  return { state: present(state, "the state").ssz, block: block?.ssz };
}

/** What comes before a chunk's frames. */
export const chunkPrefix = (code: number, payloadBytes: number) =>
  Buffer.from([code, ...encodeVarint(payloadBytes)]);
