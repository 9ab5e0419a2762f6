import { statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { SignedBlock } from "../../src/ssz.js";
import { cliJson } from "../support/cli.js";
import { open } from "../support/engine.js";
import { scratchFolder, sha256 } from "../support/files.js";
import { writeModule } from "../support/modules.js";
import { eventually, idOf, startFollower, startProducer, testChain, VERIFIER } from "./support.js";

const MESH = "lean_gossip_mesh_peers";
const BY_GOSSIP = ["verity_accepted_gossip_total", 'kind="block"'] as const;

/** The route, and the command in a process of its own, lead with what the status line says. */
async function expectProblem(
  { get, datadir }: Awaited<ReturnType<typeof startFollower>>,
  code: string,
) {
  const expected = { verdict: "node-problem", finality: null, causes: [{ code }] };
  await eventually(() => get("validators")).toMatchObject(expected);
  await eventually(
    async () => (await cliJson("validators", "--datadir", datadir)).json,
  ).toMatchObject(expected);
}

describe("follow, among real processes", () => {
  it("catches up, stays at the head by gossip, and is itself a source for a third", {
    tags: "long",
  }, async () => {
    const chain = testChain({ slots: 303, proofBytes: 20_000 });
    const first = await startProducer(chain, 300);
    const nodes = join(scratchFolder(), "nodes.yaml");
    writeFileSync(nodes, `- ${first.address}\n`);
    const source =
      'export function onEvent({ block }) { if (block?.slot === 1) console.log("seen"); }';
    const module = writeModule(scratchFolder(), "talker", source);
    const second = await startFollower(chain, ["--bootnodes", nodes, "--module", module]);
    await eventually(second.head).toBe(chain.root(300));

    await eventually(() => first.metric(MESH)).toBe(1);
    // One at a time, or a range sync could bring all three before their gossip is taken.
    for (const slot of [301, 302, 303]) {
      expect(await first.call("publish", chain.block(slot))).toBe(1);
      await eventually(second.head).toBe(chain.root(slot));
    }
    // A message is counted once its verdict is given, which is after its import.
    await eventually(() => second.metric(...BY_GOSSIP)).toBeGreaterThan(0);
    await eventually(() => second.output.stdout).toMatch(
      /^\d{4}-[\d-]+T[\d:]+Z {2}slot \d+ {2}head 303 0x\w{8} {2}justified 302 {2}finalized 301 {2}peers 1 {2}synced; finality has stalled: finalized 301, \d+ slots ago; all validators are silent since slot 30\d/m,
    );
    await eventually(() => second.output.stderr).toContain("module talker: seen");
    expect(second.output.stderr).not.toContain("imported block");
    expect(second.output.stderr.match(/no verifier/g)).toHaveLength(1);
    expect(await second.metric("lean_connected_peers", 'client="verity-db"')).toBe(1);

    await first.kill();
    const third = await startFollower(chain, ["--bootnode", second.address]);
    await eventually(third.head).toBe(chain.root(303));
    expect(await Promise.all([second.kill("SIGINT"), third.kill("SIGTERM")])).toEqual([0, 0]);
    expect((await cliJson("verify", "--datadir", third.datadir)).json.blocks).toBe(304);
  });

  it("syncs full-size blocks from the disk of another process, and stores them exactly", {
    tags: "long",
  }, async () => {
    const chain = testChain({ slots: 300, proofBytes: 190_000 });
    const producer = await startProducer(
      chain,
      300,
      {},
      { inMemory: false, datadir: scratchFolder(), workers: 1 },
    );
    const follower = await startFollower(chain, ["--bootnode", producer.address]);
    await eventually(follower.head).toBe(chain.root(300));
    expect(await follower.kill("SIGTERM")).toBe(0);
    const db = await open({ datadir: follower.datadir, readOnly: true });
    for (let slot = 1; slot <= 300; slot++)
      expect(sha256((await db.getBlock(slot))!.ssz!)).toBe(sha256(chain.block(slot)));
  });

  it("logs and saves a block that it rejects, and prints as much as --log-level says", {
    tags: "long",
  }, async () => {
    const chain = testChain();
    const producer = await startProducer(chain, 16);
    const { block } = SignedBlock.deserialize(chain.block(17));
    await producer.call("import", [
      SignedBlock.serialize({ block, proof: { proof: new Uint8Array(8) } }),
    ]);
    const flags = ["--bootnode", producer.address, "--verifier", VERIFIER, "--log-level"];
    const [quiet, talkative] = [
      await startFollower(chain, [...flags, "warn"]),
      await startFollower(chain, [...flags, "debug"]),
    ];
    const line = `warning: rejected block ${chain.root(17)} at slot 17, proposer 1, from peer ${idOf(producer.address)} (client verity-db): INVALID_BLOCK_PROOF`;
    for (const { output } of [quiet, talkative])
      await eventually(() => output.stderr).toContain(line);
    await eventually(
      async () => (await cliJson("rejected", "--datadir", quiet.datadir)).json.blocks,
    ).toMatchObject([{ slot: 17 }]);
    await eventually(() => talkative.output.stdout).toContain("head 16");
    expect(talkative.output.stderr).toContain("debug: ");
    expect(quiet.output.stdout + quiet.output.stderr).not.toMatch(/head 16|debug: /);
  });

  it("starts from a checkpoint, and backfills", { tags: "long" }, async () => {
    const chain = testChain();
    const producer = await startProducer(chain, 40);
    const server = await startFollower(chain, ["--bootnode", producer.address]);
    await eventually(server.head).toBe(chain.root(40));
    const flags = ["--checkpoint-sync-url", server.url, "--bootnode", server.address];
    const joined = await startFollower(chain, flags);
    await eventually(joined.head).toBe(chain.root(40));
    await eventually(async () => (await fetch(`${joined.url}/lean/v0/blocks/1`)).status).toBe(200);
    await joined.kill("SIGTERM");
    const { json } = await cliJson("status", "--datadir", joined.datadir);
    expect(json.checkpoint.slot).toBeGreaterThan(30);
  });

  it("says that its peer was killed, and goes on once that has restarted", {
    tags: "long",
  }, async () => {
    const chain = testChain();
    const before = await startProducer(chain, 10);
    const follower = await startFollower(chain, ["--bootnode", before.address]);
    await eventually(follower.head).toBe(chain.root(10));
    await before.kill();
    await eventually(() => follower.output.stdout).toContain(
      "peers 0  this node has a problem: no peer reachable: ",
    );
    await expectProblem(follower, "NO_PEERS");

    const after = await startProducer(chain, 30, before.identity);
    await eventually(follower.head).toBe(chain.root(30));
    await eventually(() => after.metric(MESH)).toBe(1);
    for (const slot of [31, 32, 33]) {
      await after.call("publish", chain.block(slot));
      await eventually(follower.head).toBe(chain.root(slot));
    }
    await eventually(() => follower.metric(...BY_GOSSIP)).toBeGreaterThan(0);
  });

  it("heals a partition through a reorg", { tags: "long" }, async () => {
    const minority = testChain({ slots: 16, stalls: [{ from: 11, to: 16 }] });
    const majority = testChain({ slots: 15 });
    expect(minority.root(10)).toBe(majority.root(10));
    const far = await startProducer(majority, 10);
    const near = await startProducer(minority, 10, { bootnodes: [far.address] });
    const follower = await startFollower(minority, ["--bootnode", near.address]);
    await eventually(() => near.metric("lean_connected_peers")).toBe(2);

    await far.call("leave");
    await far.call("import", majority.blocks(11, 15));
    for (const ssz of minority.blocks(11, 16)) await near.call("publish", ssz);
    await eventually(follower.head).toBe(minority.root(16));

    await far.call("join", far.identity);
    await eventually(follower.head).toBe(majority.root(15));
    expect(await near.call("head")).toBe(majority.root(15));
    expect(await follower.metric("lean_fork_choice_reorgs_total")).toBeGreaterThan(0);
  });

  it("fetches by root the blocks that it missed", { tags: "long" }, async () => {
    // The branch is not the producer's head, so no Status names it and no range holds it.
    const branch = testChain({ slots: 13, stalls: [{ from: 11, to: 13 }] });
    const chain = testChain({ slots: 15 });
    const producer = await startProducer(chain, 15);
    const follower = await startFollower(chain, ["--bootnode", producer.address, "--trust-gossip"]);
    await eventually(follower.head).toBe(chain.root(15));
    await eventually(() => producer.metric(MESH)).toBe(1);

    await producer.call("import", branch.blocks(11, 12));
    await producer.call("publish", branch.block(13));
    const route = `${follower.url}/lean/v0/blocks/${branch.root(13)}`;
    await eventually(async () => (await fetch(route)).status).toBe(200);
    expect(await follower.metric("verity_fetched_blocks_total")).toBe(2);
  });

  it("keeps one identity in its datadir, and with a verifier follows whoever dials it", {
    tags: "long",
  }, async () => {
    const chain = testChain();
    const before = await startFollower(chain, []);
    expect(await before.kill("SIGTERM")).toBe(0);
    expect(statSync(join(before.datadir, "node.key")).mode & 0o077).toBe(0);

    const follower = await startFollower(chain, ["--verifier", VERIFIER], before.datadir);
    expect((await follower.get("node/identity")).peer_id).toBe(idOf(before.address));
    await startProducer(chain, 40, { bootnodes: [follower.address] });
    await eventually(follower.head).toBe(chain.root(40));
    expect(follower.output.stderr).not.toContain("no verifier");
  });

  it("says when its peers are on another chain, or it needs a checkpoint", {
    tags: "long",
  }, async () => {
    const old = testChain({ genesisTime: 1_700_000_000 });
    const foreign = await startProducer(testChain({ seed: 2 }), 40);
    const pruned = await startProducer(old, 40);
    const astray = await startFollower(testChain(), ["--bootnode", foreign.address]);
    const late = await startFollower(old, ["--bootnode", pruned.address]);
    await eventually(() => astray.output.stdout).toMatch(/another chain: .*check --genesis/);
    await eventually(() => late.output.stdout).toMatch(/a checkpoint is needed.*--checkpoint-url/);
    await expectProblem(astray, "ANOTHER_CHAIN");
    await expectProblem(late, "CHECKPOINT_REQUIRED");
  });

  it("gives the time to genesis before it", { tags: "long" }, async () => {
    const chain = testChain({ genesisTime: Math.floor(Date.now() / 1000) + 3 * 3600 + 90 });
    const producer = await startProducer(chain, 0);
    const follower = await startFollower(chain, ["--bootnode", producer.address]);
    await eventually(() => follower.output.stdout).toMatch(
      /peers 1 {2}synced; genesis in 3 h \d min$/m,
    );
  });
});
