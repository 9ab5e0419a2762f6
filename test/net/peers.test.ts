import { randomBytes } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Worker } from "node:worker_threads";
import { describe, expect, it, onTestFinished } from "vitest";
import { PROTOCOL_IDS } from "../../src/index.js";
import { scratchFolder } from "../support/files.js";
import { GOSSIP, startRawPeer } from "./raw-peer.js";
import { eventually, idOf, startFollower, startNode, testChain } from "./support.js";

/** An address at which nothing answers. */
async function deadAddress(id: string): Promise<string> {
  const socket = createSocket("udp4").bind(0, "127.0.0.1");
  await once(socket, "listening");
  onTestFinished(() => void socket.close());
  return `/ip4/127.0.0.1/udp/${socket.address().port}/quic-v1/p2p/${id}`;
}

describe("a bootnode", () => {
  it("is reached at its new address before the dial to an old one has failed", {
    tags: "long",
  }, async () => {
    const chain = testChain();
    const moved = await startNode(chain, 5);
    const bootnodes = [await deadAddress(moved.network.peerId), moved.address];
    const node = await startNode(chain, 0, { bootnodes });
    await eventually(() => node.network.status().peers).toBe(1);
    expect(await node.metric("lean_peer_connection_events_total", "timeout")).toBe(0);
  });

  it("that has moved is dialled at once, though its old connection seems alive", {
    tags: "long",
  }, async () => {
    const [chain, nodeKey] = [testChain(), randomBytes(32)];
    const [before, after] = [
      await startNode(chain, 5, { nodeKey }),
      await startNode(chain, 9, { nodeKey }),
    ];
    const { db, network } = await startNode(chain, 0, { bootnodes: [before.address] });
    await eventually(() => db.status().head.slot).toBe(5);
    await network.setBootnodes([after.address]);
    await eventually(() => db.status().head.slot).toBe(9);
  });

  it("may have a host name, also beside its IP", { tags: "long" }, async () => {
    const chain = testChain();
    const { address } = await startNode(chain, 5);
    const named = address.replace("ip4/127.0.0.1", "dns4/localhost");
    for (const bootnodes of [[named], [named, address]]) {
      const { db } = await startNode(chain, 0, { bootnodes });
      await eventually(() => db.status().head.slot).toBe(5);
    }
  });

  it.skipIf(process.platform === "win32")(
    "is added and removed by SIGHUP, and a mistake changes nothing",
    { tags: "long" },
    async () => {
      const chain = testChain();
      const peer = await startNode(chain, 5);
      const nodes = join(scratchFolder(), "nodes.yaml");
      writeFileSync(nodes, "");
      const follower = await startFollower(chain, ["--bootnodes", nodes]);
      const reload = (text: string) => {
        writeFileSync(nodes, text);
        process.kill(follower.pid, "SIGHUP");
      };
      expect(await follower.get("node/syncing")).toMatchObject({ is_syncing: true });
      reload(`- ${peer.address}\n- ${follower.address}\n`);
      await eventually(follower.head).toBe(chain.root(5));

      reload("- enr:typo\n");
      await eventually(() => follower.output.stderr).toMatch(
        /bootnodes stay as they were: .*line 1/,
      );
      const { head, finalized } = peer.db.status();
      const known = {
        id: idOf(peer.address),
        address: peer.address,
        client: "verity-db",
        head,
        finalized,
      };
      expect(await follower.get("node/peers")).toEqual({
        peers: [{ ...known, direction: "outbound", listed: true, score: 1, last_fault: null }],
      });
      reload("");
      await eventually(() => follower.get("node/peers")).toEqual({ peers: [] });
    },
  );
});

it("a ban outlives the network thread", { tags: "long" }, async () => {
  const spawned = once(process, "worker");
  const node = await startNode(testChain(), 0);
  const [banned, other] = [await startRawPeer(), await startRawPeer()];
  (await banned.open(node.address, GOSSIP)).send(Buffer.from([2, 0x12, 0x7f]));
  await eventually(banned.isConnected).toBe(false);
  await ((await spawned)[0] as Worker).terminate();
  await eventually(() =>
    other.open(node.address, PROTOCOL_IDS.status).then(
      () => true,
      () => false,
    ),
  ).toBe(true);
  await expect(banned.open(node.address, PROTOCOL_IDS.status)).rejects.toThrow();
});

it("config.yaml sets the subnets, and an option overrides it", async () => {
  const chain = testChain();
  appendFileSync(chain.genesisFile, "ATTESTATION_COMMITTEE_COUNT: 4\n");
  const nodes = [
    await startNode(chain, 0),
    await startNode(chain, 0, { attestationCommitteeCount: 2 }),
  ];
  const counts = nodes.map((node) => node.metric("lean_attestation_committee_count"));
  expect(await Promise.all(counts)).toEqual([4, 2]);
  appendFileSync(chain.genesisFile, "attestation_committee_count: 4\n");
  await expect(startNode(chain, 0)).rejects.toThrow("keep one");
});
