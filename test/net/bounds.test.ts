import { randomBytes } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import {
  decodeStatusResponse,
  encodeGossip,
  encodeStatusRequest,
  PROTOCOL_IDS,
} from "../../src/index.js";
import { NetworkThread } from "../../src/main/net/network-thread.js";
import { resolveNetworkOptions } from "../../src/main/net/options.js";
import { TokenBucket } from "../../src/shared/async/token-bucket.js";
import { MIB } from "../../src/shared/constants.js";
import { encodeVarint } from "../../src/shared/wire/varint.js";
import { GOSSIP, gossipFrame, pour, readAll, startRawPeer } from "./raw-peer.js";
import {
  eventually,
  idOf,
  LOOPBACK,
  startFollower,
  startNode,
  startProducer,
  testChain,
  VERIFIER,
} from "./support.js";

const residentBytes = (pid: number) =>
  Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))![1]) * 1024;

describe("the network's bounds", () => {
  it.runIf(existsSync("/proc"))(
    "leave memory flat under a flood, and the node at work",
    { tags: "long" },
    async () => {
      const chain = testChain();
      const producer = await startProducer(chain, 39);
      const follower = await startFollower(chain, ["--bootnode", producer.address]);
      const frame = gossipFrame(encodeGossip(randomBytes(400_000)));
      const flood = async () => {
        const stream = await (await startRawPeer()).open(follower.address, GOSSIP);
        const sentBytes = await pour(stream, () => frame, 4096 * MIB);
        expect(sentBytes).toBeLessThan(4096 * MIB);
        return sentBytes;
      };
      await flood();
      const before = residentBytes(follower.pid);
      let sentBytes = 0;
      for (let round = 0; round < 3; round++) sentBytes += await flood();
      // Each gets some 64 MiB in. With too little, a node that kept it all would pass.
      expect(sentBytes).toBeGreaterThan(96 * MIB);
      expect(residentBytes(follower.pid) - before).toBeLessThan(64 * MIB);
      expect(await follower.metric("verity_dropped_peers_total")).toBe(4);
      await producer.call("publish", chain.block(40));
      await eventually(follower.head).toBe(chain.root(40));
    },
  );

  it("drop a peer that sends too much or nonsense, and keep it out", { tags: "long" }, async () => {
    const node = await startNode(testChain(), 5, {}, { verifier: VERIFIER });
    const offences: [string, Uint8Array, RegExp][] = [
      [GOSSIP, Buffer.from([2, 0x12, 0x7f]), /malformed gossip/],
      [GOSSIP, encodeVarint(13 * MIB), /over the size limit/],
      [GOSSIP, Buffer.alloc(MIB), /flooded/],
      [PROTOCOL_IDS.blocksByRoot, Buffer.alloc(MIB), /request of over 65536 bytes/],
    ];
    for (const [protocol, bytes, reason] of offences) {
      const peer = await startRawPeer();
      (await peer.open(node.address, protocol)).send(bytes);
      await eventually(() => node.log.find((line) => line.includes(idOf(peer.address)))).toMatch(
        reason,
      );
      await eventually(peer.isConnected).toBe(false);
      await expect(peer.open(node.address, PROTOCOL_IDS.status)).rejects.toThrow();
    }
  });

  it("keep one gossip stream of a connection, however many hold half a message", {
    tags: "long",
  }, async () => {
    const node = await startNode(testChain(), 0);
    const peer = await startRawPeer();
    const older = await peer.open(node.address, GOSSIP);
    older.send(encodeVarint(MIB));
    await peer.open(node.address, GOSSIP);
    await eventually(() => older.remoteWriteStatus).toBe("closed");
    // Gossipsub alone closes only its own side, and would take the rest of the message.
    const byte = Buffer.of(0);
    await eventually(() => {
      if (older.status === "open" && !older.writableNeedsDrain) older.send(byte);
      return older.status;
    }).not.toBe("open");
    expect(peer.isConnected()).toBe(true);
  });

  it("drop a peer that keeps making malformed requests", async () => {
    const node = await startNode(testChain(), 5);
    const peer = await startRawPeer();
    const ask = async () => {
      const stream = await peer.open(node.address, PROTOCOL_IDS.blocksByRange);
      stream.send(Buffer.from("nonsense"));
      await stream.close();
      return readAll(stream);
    };
    expect((await ask())[0]).toBe(1);
    await expect(async () => {
      for (let count = 0; count < 1000; count++) await ask();
    }).rejects.toThrow();
    await eventually(() => node.log.join()).toMatch(/malformed requests|too many requests/);
  });

  it("answer a request that is never closed or is empty", { tags: "long" }, async () => {
    const node = await startNode(testChain(), 5);
    const peer = await startRawPeer();
    const open = (protocol: string) => peer.open(node.address, protocol);
    const unclosed = await open(PROTOCOL_IDS.status);
    unclosed.send(encodeStatusRequest(node.db.status()));
    expect(decodeStatusResponse(await readAll(unclosed)).head.slot).toBe(5);
    expect(decodeStatusResponse(await readAll(await open(PROTOCOL_IDS.status))).head.slot).toBe(5);
  });

  it("hold back the sender of a response that nobody reads", { tags: "long" }, async () => {
    const peer = await startRawPeer();
    const piece = Buffer.alloc(MIB / 4);
    let sentBytes = 0;
    await peer.node.handle(PROTOCOL_IDS.blocksByRange, async (stream) => {
      const next = () => {
        sentBytes += piece.length;
        return piece;
      };
      await pour(stream, next, 40 * MIB);
      await stream.close();
    });
    const serve = { mayAdvertiseRanges: () => true };
    const link = new NetworkThread({ serve, logger: { debug() {} } } as any);
    const options = await resolveNetworkOptions({ listen: LOOPBACK });
    const events: string[] = [];
    await link.start({ ...options, verifies: false, validatorCount: 1, slotMs: 4000 }, {
      connected: () => events.push("connected"),
      disconnected() {},
    } as any);
    try {
      await link.call((api) => api.dial(peer.address));
      await eventually(() => events).toContain("connected");
      const { signal } = new AbortController();
      const response = link.request(idOf(peer.address), "blocksByRange", Buffer.alloc(1), signal);
      let readBytes = (await response.next()).value.length;
      // However long this is, the sender must get no further.
      await sleep(2000);
      expect(sentBytes).toBeLessThan(6 * MIB);
      for await (const bytes of response) readBytes += bytes.length;
      expect(readBytes).toBe(40 * MIB);
    } finally {
      await link.close();
    }
  });

  it("let an allowance refill up to its burst and no further", () => {
    let nowMs = 0;
    const allowance = new TokenBucket({ burst: 10, perSecond: 2 }, () => nowMs);
    expect([allowance.spend(10), allowance.spend(1)]).toEqual([0, 500]);
    nowMs = 3_600_000;
    expect([allowance.take(11), allowance.take(6), allowance.spend(8)]).toEqual([
      false,
      true,
      2000,
    ]);
  });
});
