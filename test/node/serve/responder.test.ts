import { describe, expect, onTestFinished, test, vi } from "vitest";
import { blockKey } from "../../../src/main/engine/store/key-codecs.js";
import { toHex } from "../../../src/shared/bytes.js";
import { Block, BlocksByRangeRequest, SignedBlock } from "../../../src/shared/ssz/containers.js";
import { decodeResponse, encodeRequest } from "../../../src/shared/wire/chunks.js";
import {
  decodeStatusResponse,
  encodeBlocksByRangeRequest,
  encodeBlocksByRootRequest,
  encodeStatusRequest,
} from "../../../src/shared/wire/requests.js";
import { checkpointOf, clockAt, smallChain } from "../../support/chains.js";
import { backendOf, collect, importAll, open } from "../../support/engine.js";
import { scratchFolder, sha256 } from "../../support/files.js";

const [INVALID_REQUEST, SERVER_ERROR, RESOURCE_UNAVAILABLE] = [1, 2, 3];
const chain = smallChain({ slots: 60, missedSlotRate: 0.2 });
const range = encodeBlocksByRangeRequest;
const rawRange = (startSlot: bigint, count: bigint) =>
  encodeRequest(BlocksByRangeRequest.serialize({ startSlot, count }));
const codesOf = async (response: AsyncIterable<Uint8Array>) =>
  [...decodeResponse(await collect(response))].map(({ code }) => code);

// Where the frames of a chunk are cut is the encoder's choice, so only payloads are compared.
const payloadsIn = (response: Uint8Array) =>
  [...decodeResponse(response)].map(({ code, payload }) => [code, sha256(payload)]);
const served = async (response: AsyncIterable<Uint8Array>) => payloadsIn(await collect(response));
const asServed = (blocks: { ssz: Uint8Array }[]) => blocks.map(({ ssz }) => [0, sha256(ssz)]);

test("Status answers with the head and the finalized block", async () => {
  const db = await chain.engine();
  const { head, finalized } = db.status();
  const response = await collect(db.serve.status(encodeStatusRequest(db.status())));
  expect(decodeStatusResponse(response)).toEqual({ head, finalized });
  expect(await collect(db.serve.status(new Uint8Array()))).toEqual(response);
  expect(await codesOf(db.serve.status(range(1, 1)))).toEqual([INVALID_REQUEST]);
});

describe("BlocksByRange", () => {
  test.each([
    [0, 1024],
    [10, 20],
    [60, 1],
    [61, 5],
  ])("from %i for %i slots gives the blocks as they came, never genesis", async (from, count) => {
    const db = await chain.engine();
    expect(await served(db.serve.blocksByRange(range(from, count)))).toEqual(
      asServed(chain.between(from, from + count - 1)),
    );
  });

  test.each([
    ["no count", rawRange(1n, 0n)],
    ["too high a count", rawRange(1n, 1025n)],
    ["an overflowing end", rawRange(2n ** 64n - 1n, 2n)],
    ["no bytes", new Uint8Array()],
    ["a cut request", range(1, 1).subarray(0, 20)],
    ["trailing bytes", Buffer.concat([range(1, 1), Buffer.of(0)])],
  ])("refuses %s", async (_name, request) => {
    const db = await chain.engine();
    expect(await codesOf(db.serve.blocksByRange(request))).toEqual([INVALID_REQUEST]);
  });

  test("is empty for slots too high for a number", async () => {
    const db = await chain.engine();
    expect(await codesOf(db.serve.blocksByRange(rawRange(2n ** 63n, 1024n)))).toEqual([]);
  });

  test("reaches 3,600 slots back, or with the option to every proof", async () => {
    const clock = clockAt(chain.genesis, 3630);
    const db = await chain.engine({ clock });
    expect(await codesOf(db.serve.blocksByRange(range(29, 9)))).toEqual([RESOURCE_UNAVAILABLE]);
    expect(await served(db.serve.blocksByRange(range(30, 99)))).toEqual(
      asServed(chain.between(30, 60)),
    );
    const archive = await chain.engine({ clock, serveAllProofs: true });
    expect(await served(archive.serve.blocksByRange(range(0, 99)))).toEqual(asServed(chain.blocks));
  });

  test("is not advertised until the proofs cover the window", async () => {
    const { slot } = chain.between(30, 60)[0] ?? chain.tip;
    const { state } = await checkpointOf(await chain.engine(), slot);
    let clock = clockAt(chain.genesis, slot + 3600);
    const db = await open({ genesis: chain.genesis, checkpoint: { state }, clock: () => clock() });
    expect(db.serve.mayAdvertiseRanges()).toBe(false);
    expect(await codesOf(db.serve.blocksByRange(range(slot, 9)))).toEqual([RESOURCE_UNAVAILABLE]);
    const byRoot = encodeBlocksByRootRequest([db.status().anchor.root]);
    expect(await codesOf(db.serve.blocksByRoot(byRoot))).toEqual([]);
    clock = clockAt(chain.genesis, slot + 3601);
    expect(db.serve.mayAdvertiseRanges()).toBe(true);
  });

  test("treats a missing proof as corruption, and names no key to the peer", async () => {
    const db = await chain.engine();
    const key = blockKey.encode(chain.tip);
    await backendOf(db).write([{ type: "delete", family: "block_proofs", key }]);
    await db.flush();
    const pieces: Uint8Array[] = [];
    const read = async () => {
      for await (const piece of db.serve.blocksByRange(range(1, 99))) pieces.push(piece);
    };
    await expect(read()).rejects.toMatchObject({ code: "DATABASE_CORRUPT" });
    expect([...decodeResponse(Buffer.concat(pieces))].at(-1)).toEqual({
      code: SERVER_ERROR,
      payload: Buffer.from("storage failure"),
    });
  });

  test("finishes on the branch it began on", async () => {
    const minority = smallChain({ slots: 60, stalls: [{ from: 5, to: 60 }] });
    const majority = smallChain({ slots: 61 });
    const db = await minority.engine();
    const pieces: Uint8Array[] = [];
    for await (const piece of db.serve.blocksByRange(range(1, 99))) {
      if (pieces.push(piece) === 1) await importAll(db, majority.response());
    }
    expect(payloadsIn(Buffer.concat(pieces))).toEqual(asServed(minority.blocks));
    expect(await served(db.serve.blocksByRange(range(1, 99)))).toEqual(asServed(majority.blocks));
  });

  test("serves 32 readers at a time, and drops those that stall for 10 s", async () => {
    const db = await chain.engine();
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    onTestFinished(() => void vi.useRealTimers());
    const stalled = Array.from({ length: 32 }, () => db.serve.blocksByRange(range(1, 99)));
    for (const response of stalled) await response[Symbol.asyncIterator]().next();
    expect(await codesOf(db.serve.blocksByRange(range(60, 1)))).toEqual([SERVER_ERROR]);
    vi.advanceTimersByTime(10_000);
    expect(await codesOf(db.serve.blocksByRange(range(60, 1)))).toEqual([0]);
    for (const response of stalled) {
      // The blocks that were read ahead have been let go.
      expect(await codesOf(response)).toEqual([SERVER_ERROR]);
    }
  });

  test("frees the place of a reader that hangs up", async () => {
    const db = await chain.engine();
    for (let reader = 0; reader < 40; reader++) {
      for await (const piece of db.serve.blocksByRange(range(1, 99))) {
        expect(piece[0]).toBe(0);
        break;
      }
    }
  });
});

test("BlocksByRoot serves any branch in the order asked, and leaves out the rest", async () => {
  const forked = smallChain({ slots: 30, forkRate: 0.3 });
  const db = await forked.engine();
  const wanted = [...forked.blocks].reverse();
  const roots = wanted.map(({ root }) => root);
  const request = encodeBlocksByRootRequest([`0x${"ab".repeat(32)}`, ...roots]);
  expect(await served(db.serve.blocksByRoot(request))).toEqual(asServed(wanted));
  expect(await codesOf(db.serve.blocksByRoot(range(1, 1)))).toEqual([INVALID_REQUEST]);
});

test("BlocksByRoot sends genesis, and an anchor without a proof, with an empty one", async () => {
  const full = await chain.engine();
  const { state, block } = await checkpointOf(full, chain.tip.slot);
  const bare = { ...SignedBlock.deserialize(block!), proof: { proof: new Uint8Array() } };
  const checkpoint = { state, block: SignedBlock.serialize(bare) };
  for (const db of [full, await open({ genesis: chain.genesis, checkpoint })]) {
    const { root } = db.status().anchor;
    const response = await collect(db.serve.blocksByRoot(encodeBlocksByRootRequest([root])));
    const sent = [...decodeResponse(response)].map(({ payload }) =>
      SignedBlock.deserialize(payload),
    );
    expect(
      sent.map(({ block, proof }) => [toHex(Block.hashTreeRoot(block)), proof.proof.length]),
    ).toEqual([[root, 0]]);
  }
});

test.each([0, 4092, 65_000, 131_072, 2 ** 19])(
  "proofs of %i bytes are served from disk in the very frames that they came in",
  async (proofBytes) => {
    const sized = smallChain({ slots: 11, proofBytes });
    const db = await sized.engine({ datadir: scratchFolder() });
    const response = await collect(db.serve.blocksByRange(range(0, 12)));
    expect(sha256(response)).toBe(sha256(sized.response()[0]!));
  },
);
