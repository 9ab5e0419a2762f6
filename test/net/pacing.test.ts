import { expect, onTestFinished, test, vi } from "vitest";
import {
  decodeStatusResponse,
  encodeBlocksByRangeRequest,
  encodeBlocksByRootRequest,
  encodeStatusRequest,
  PROTOCOL_IDS,
} from "../../src/index.js";
import { deferred } from "../../src/shared/async/promises.js";
import { TokenBucket } from "../../src/shared/async/token-bucket.js";
import {
  COST_BYTES,
  MAX_RESPONSE_DEBT_MS,
  RESPONSE_LIMITS,
  RESPONSE_RATE,
} from "../../src/shared/net/limits.js";
import { decodeResponse } from "../../src/shared/wire/chunks.js";
import { Connections } from "../../src/workers/net/connections.js";
import { ResponseQueue } from "../../src/workers/net/response-queue.js";
import { readAll, startRawPeer } from "./raw-peer.js";
import { eventually, startNode, testChain } from "./support.js";

const payloadsOf = (response: Buffer) =>
  [...decodeResponse(response)].map(({ payload }) => payload);

async function connect() {
  const chain = testChain();
  const node = await startNode(chain, 40, {}, { serveAllProofs: true });
  const peer = await startRawPeer();
  const send = async (protocol: string, request: Uint8Array) => {
    const stream = await peer.open(node.address, protocol);
    stream.send(request);
    await stream.close();
    return stream;
  };
  const ask = async (protocol: string, request: Uint8Array) =>
    readAll(await send(protocol, request));
  return { chain, node, peer, send, ask };
}

/** Makes the node's ranges wait for the returned gate, and counts those that have begun. */
function gateRanges({ db }: Awaited<ReturnType<typeof startNode>>) {
  const gate = deferred();
  const { blocksByRange } = db.serve.shared;
  const begun = vi
    .spyOn(db.serve.shared, "blocksByRange")
    .mockImplementation(async function* (request) {
      await gate.promise;
      yield* blocksByRange(request);
    });
  return { open: gate.resolve, begun: () => begun.mock.calls.length };
}

test("a peer may make cheap requests of any kind as fast as they are answered", {
  tags: "long",
}, async () => {
  const { chain, node, peer, ask } = await connect();
  const walk = async () => {
    for (let count = 0; count < 50; count++) {
      const slot = 40 - (count % 40);
      const byRoot = await ask(
        PROTOCOL_IDS.blocksByRoot,
        encodeBlocksByRootRequest([chain.root(slot)]),
      );
      const byRange = await ask(PROTOCOL_IDS.blocksByRange, encodeBlocksByRangeRequest(slot, 1));
      const status = await ask(PROTOCOL_IDS.status, encodeStatusRequest(node.db.status()));
      expect(payloadsOf(byRoot)).toEqual([Buffer.from(chain.block(slot))]);
      expect(byRange).toEqual(byRoot);
      expect(decodeStatusResponse(status).head.slot).toBe(40);
    }
  };
  await Promise.all([walk(), walk(), walk(), walk()]);
  expect(peer.isConnected()).toBe(true);
  expect(await node.metric("verity_dropped_peers_total")).toBe(0);
});

test("requests that are cancelled before they are whole do not count as malformed", async () => {
  const { chain, node, peer, ask } = await connect();
  const request = encodeBlocksByRangeRequest(1, 1);
  for (let count = 0; count < 30; count++)
    await ask(PROTOCOL_IDS.blocksByRange, request.subarray(0, count % 12));
  expect(payloadsOf(await ask(PROTOCOL_IDS.blocksByRange, request))).toEqual([
    Buffer.from(chain.block(1)),
  ]);
  expect([peer.isConnected(), await node.metric("verity_dropped_peers_total")]).toEqual([true, 0]);
});

test("requests past those that are answered at a time wait their turn", {
  tags: "long",
}, async () => {
  const { chain, node, send, ask } = await connect();
  const gate = gateRanges(node);
  const streams = [];
  for (let slot = 1; slot <= 20; slot++)
    streams.push(await send(PROTOCOL_IDS.blocksByRange, encodeBlocksByRangeRequest(slot, 1)));
  await eventually(gate.begun).toBe(RESPONSE_LIMITS.perPeer);
  const status = await ask(PROTOCOL_IDS.status, encodeStatusRequest(node.db.status()));
  expect(decodeStatusResponse(status).head.slot).toBe(40);
  gate.open();
  const answers = await Promise.all(streams.map(readAll));
  expect(answers.flatMap(payloadsOf)).toEqual(chain.blocks(1, 20).map((ssz) => Buffer.from(ssz)));
});

test("a flood of requests for many roots is held to the rate, and all of it is answered", {
  tags: "long",
}, async () => {
  const { peer, ask } = await connect();
  const request = encodeBlocksByRootRequest(Array(1024).fill(`0x${"ab".repeat(32)}`));
  const flood = async () => {
    for (let count = 0; count < 6; count++)
      expect(await ask(PROTOCOL_IDS.blocksByRoot, request)).toHaveLength(0);
  };
  const startedMs = performance.now();
  await Promise.all(Array.from({ length: 20 }, flood));
  // A slow machine only adds to this.
  const owedBytes =
    120 * (COST_BYTES.stream + 32 * 1024 * COST_BYTES.requestByte) - RESPONSE_RATE.burst;
  expect(performance.now() - startedMs).toBeGreaterThan(
    (990 * owedBytes) / RESPONSE_RATE.perSecond,
  );
  expect(peer.isConnected()).toBe(true);
});

test("a peer is slowed once it is in debt, and dropped only if it does not wait", async () => {
  const offended = vi.fn();
  const peers = new Connections({} as any, { offended } as any);
  const rateLimits = { responseBytes: new TokenBucket(RESPONSE_RATE, () => 0) };
  const peer: any = { id: "a", rateLimits, connections: [{ status: "open", abort() {} }] };
  let served = 0;
  const request = () => void peers.throttle(peer, COST_BYTES.stream).then(() => served++);
  const burst = RESPONSE_RATE.burst / COST_BYTES.stream;
  const owed = (RESPONSE_RATE.perSecond * MAX_RESPONSE_DEBT_MS) / 1000 / COST_BYTES.stream;
  for (let count = 0; count < burst + owed; count++) request();
  await Promise.resolve();
  expect(served).toBe(burst);
  expect(offended).not.toHaveBeenCalled();
  request();
  expect(offended).toHaveBeenCalledWith(peer.id, "made too many requests");
});

/** Its answers never end by themselves. Hanging up on a peer ends that peer's. */
function stalledQueue() {
  const running = new Map<object, { peer: string; end(): void }>();
  const hungUp = new Set<string>();
  const queue = new ResponseQueue({
    listed: new Set(["listed"]),
    hangUp(id) {
      hungUp.add(id);
      for (const { peer, end } of running.values()) if (peer === id) end();
    },
  });
  const ask = async (peer: string, count = 1) => {
    for (let at = 0; at < count; at++)
      void queue.run(peer, async () => {
        const answer = {};
        if (!hungUp.has(peer))
          await queue.watch(peer, new Promise((end) => running.set(answer, { peer, end })));
        running.delete(answer);
      });
    await Promise.resolve();
  };
  const countOf = (id: string) => [...running.values()].filter(({ peer }) => peer === id).length;
  return { queue, ask, countOf, hungUp, total: () => running.size };
}

test("a few strangers cannot take the room of another, nor any number that of a listed peer", async () => {
  const { ask, countOf, total } = stalledQueue();
  for (const stranger of "abcd") await ask(stranger, 8);
  await ask("honest");
  expect(countOf("honest")).toBe(1);
  for (let stranger = 0; stranger < 60; stranger++) await ask(String(stranger), 8);
  await ask("listed", 2);
  expect([countOf("listed"), total()]).toEqual([2, 26]);
});

test("strangers that do not read give way to one that has no answer in progress", {
  tags: "long",
}, async () => {
  const { ask, countOf, hungUp } = stalledQueue();
  await ask("listed");
  for (let stranger = 0; stranger < 23; stranger++) await ask(String(stranger), 2);
  const before = [...hungUp];
  await ask("honest");
  expect([before, countOf("honest")]).toEqual([[], 0]);
  await eventually(() => countOf("honest")).toBe(1);
  expect(hungUp.has("listed")).toBe(false);
});

test("any peer that stops reading loses its connection, which frees the memory of its write", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const { queue, ask, hungUp } = stalledQueue();
  void queue.run("waits for our disk", () => new Promise(() => {}));
  await ask("listed");
  await vi.advanceTimersByTimeAsync(19_000);
  expect([...hungUp]).toEqual([]);
  await vi.advanceTimersByTimeAsync(2000);
  expect([...hungUp]).toEqual(["listed"]);
});

test("lent bytes are held until QUIC has stopped reading them, also after the hang-up", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const [{ queue, hungUp }, writing, settled] = [stalledQueue(), deferred(), vi.fn()];
  const sending = queue.watch("listed", writing.promise);
  sending.then(settled, settled);
  await vi.advanceTimersByTimeAsync(21_000);
  expect([...hungUp]).toEqual(["listed"]);
  expect(settled).not.toHaveBeenCalled();
  writing.reject(new Error("closed"));
  await expect(sending).rejects.toThrow("closed");
});
