import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fromHex, toHex } from "../../src/index.js";
import { Block, SignedBlock, State } from "../../src/ssz.js";
import { routesOf } from "../http/support.js";
import { cli, cliJson, cliPath, runNode } from "../support/cli.js";
import { open } from "../support/engine.js";
import { scratchFolder } from "../support/files.js";
import { a1, a2, a3, altered, child, startNode, vote } from "../support/test-node.js";
import { importedChain } from "./support.js";

const long = { tags: "long" };

test("a block with one wrong vote is traced from the log to the field that differs", async () => {
  const [datadir, folder, log] = [scratchFolder(), scratchFolder(), [] as string[]];
  const logger = { warn: (text: string) => log.push(text), error() {} };
  const [ours, theirs] = [await startNode(4, { datadir, logger }), await startNode(4, {})];
  // The other client counted validator 2, whom the block does not name, so its state has that vote.
  const votesOf = (voters: number[]) => vote(voters, a3, { source: a2, target: a3 });
  const asTheyRanIt = child(a3, 4, votesOf([0, 1, 2]));
  await theirs.add(a1, a2, a3, asTheyRanIt);
  await ours.add(a1, a2, a3);
  const sent = altered(asTheyRanIt, { body: { attestations: [votesOf([0, 1])] } });
  await ours.db.receiveGossip("block", sent, { source: "peer-1", client: "zeam" });
  await ours.db.listRejectedBlocks();

  const [, root, file] =
    /block (\w+) at slot 4, proposer 4, from peer peer-1 \(client zeam\): STATE_ROOT_MISMATCH.*saved as (.*)/.exec(
      log[0]!,
    )!;
  expect((await cli("rejected", "--datadir", datadir)).stdout).toContain(file);
  const post = join(folder, "post.ssz");
  const traced = await cli("transition", "--datadir", datadir, "--block", file!, "--out", post);
  expect(traced.status).toBe(1);
  expect(await cli("transition", "--datadir", datadir, "--block", root!, "--out", post)).toEqual(
    traced,
  );
  expect(traced.stdout).toMatch(
    /voters +0-1 .*counted: target 3 has 2 of the 4 votes needed.*rejected: STATE_ROOT_MISMATCH/s,
  );

  const { url } = await routesOf(theirs.db);
  const { status, json } = await cliJson("diff", post, `${url}/lean/v0/states/4`);
  expect(status).toBe(1);
  expect(json.differences).toEqual([
    expect.objectContaining({ path: "latest_block_header.body_root" }),
    {
      path: "justifications_validators[2]",
      a: "0",
      b: "1",
      meaning: `whether validator 2 voted for ${a3.root}`,
    },
  ]);
});

test("decode and state --full print the canonical JSON", long, async () => {
  const { chain, datadir, response, path } = await importedChain({ slots: 5 });
  const blocks = [...chain.blocks()].map(({ ssz }) => ssz);
  await cli("state", "4", "--datadir", datadir, "--out", path("state.ssz"));
  const state = State.deserialize(readFileSync(path("state.ssz")));
  const [decoded, full, range] = await Promise.all([
    cli("decode", path("state.ssz")),
    cliJson("state", "4", "--full", "--datadir", datadir),
    cli("decode", response),
  ]);
  expect(full.json.historical_block_hashes).toEqual(state.historicalBlockHashes.map(toHex));
  expect(decoded.stdout).toBe(
    `${JSON.stringify({ type: "State", value: full.json }, undefined, 2)}\n`,
  );
  expect(JSON.parse(range.stdout).value.map(({ block }: any) => block.slot)).toEqual([
    "1",
    "2",
    "3",
    "4",
    "5",
  ]);
  const piped = await runNode([cliPath, "decode", "-", "--json"], blocks[0]);
  expect(JSON.parse(piped.stdout)).toEqual({
    type: "SignedBlock",
    value: JSON.parse(range.stdout).value[0],
  });

  writeFileSync(path("junk"), "not SSZ");
  expect(await cliJson("decode", path("junk"))).toMatchObject({
    status: 1,
    json: {
      error: { code: "DECODE_ERROR", message: expect.stringContaining("SignedAttestation") },
    },
  });
});

test(
  "transition and diff take files and stored ids, and keep to the exit statuses",
  long,
  async () => {
    const { chain, datadir, path } = await importedChain({ slots: 12 });
    const { block } = SignedBlock.deserialize([...chain.blocks()][9]!.ssz);
    writeFileSync(path("block.ssz"), Block.serialize(block));
    await cli("state", "9", "--datadir", datadir, "--out", path("pre.ssz"));
    const ran = await cliJson(
      "transition",
      "--pre",
      path("pre.ssz"),
      "--block",
      path("block.ssz"),
      "--out",
      path("post.ssz"),
    );
    expect(ran).toMatchObject({
      status: 0,
      json: { post: { root: toHex(block.stateRoot) }, attestations: [{ outcome: "finalized" }] },
    });

    const stored = ["--datadir", datadir];
    const cases = [
      [["diff", path("post.ssz"), "10", ...stored], 0, "The states are the same"],
      [["diff", "9", "10", ...stored], 1, "historical_block_hashes[9]\n  A  absent"],
      [["diff", datadir, datadir], 0, "The chains are the same"],
      [["diff", datadir, path("pre.ssz")], 2, "give two datadirs"],
      [["diff", "9", "10"], 2, "add --datadir"],
      [["diff", path("block.ssz"), path("pre.ssz")], 1, "holds a Block, and not one State"],
      [
        ["transition", "--pre", "8", "--block", "10", ...stored],
        1,
        "the state after the block's parent",
      ],
      [["diff", "localhost:5052", "9"], 2, "write http://localhost:5052"],
      [["export", "--fixture", "-", ...stored], 2, "a fixture is a folder"],
      [
        ["export", "--from", "99", "--fixture", path("none"), ...stored],
        1,
        "no block for a fixture",
      ],
      [["transition", "--block", path("block.ssz")], 2, "give --pre"],
      [["block", "13", ...stored], 1, "no block is stored for 13: its block is still to come"],
    ] as const;
    for (const [args, status, text] of cases) {
      const result = await cli(...args);
      expect([result.status, result.stdout + result.stderr], args.join(" ")).toEqual([
        status,
        expect.stringContaining(text),
      ]);
    }
  },
);

test("a side branch becomes a fixture, from genesis or from a checkpoint", long, async () => {
  const [datadir, folder] = [scratchFolder(), scratchFolder()];
  const { db, add } = await startNode(9, { datadir });
  const side4 = child(a2, 4);
  const side6 = child(side4, 6);
  await add(a1, a2, a3, side4, side6, child(a3, 5, vote([0, 1, 2, 3], a3)));
  expect(db.status().head.slot).toBe(5);

  for (const [name, from, blocks] of [
    ["whole", [], 4],
    ["part", ["--from", side4.root], 2],
  ] as const) {
    const fixture = join(folder, name);
    const { json } = await cliJson(
      "export",
      "--datadir",
      datadir,
      ...from,
      "--to",
      side6.root.slice(0, 10),
      "--fixture",
      fixture,
    );
    expect(json).toMatchObject({ blocks, to: 6 });
    const copy = ["--datadir", join(folder, `${name}-data`)];
    const checkpoint = json.files.checkpointState
      ? ["--checkpoint-state", json.files.checkpointState]
      : [];
    await cli("init", ...copy, "--genesis", join(fixture, "config.yaml"), ...checkpoint);
    expect((await cliJson("import", ...copy, join(fixture, "ranges"))).json.head.root).toBe(
      side6.root,
    );
    expect(await cliJson("diff", datadir, copy[1]!)).toMatchObject({
      status: 1,
      json: { shared: { root: a2.root } },
    });
  }
  const refusal = async (...args: string[]) =>
    (await cli("export", "--datadir", datadir, ...args)).stderr;
  expect(await refusal("--fixture", join(folder, "whole"))).toContain("is not empty");
  expect(await refusal("--from", a3.root, "--to", side6.root, "--out", "-")).toContain(
    "is not an ancestor of --to",
  );
});

test("transition says that it did not check the time of a block from the future", async () => {
  const { chain, datadir, path } = await importedChain({
    slots: 1,
    genesisTime: Math.floor(Date.now() / 1000) - 10,
  });
  const [first] = chain.blocks();
  const db = await open({ datadir, readOnly: true, clock: () => 4e12 });
  const draft = {
    slot: 9000n,
    proposerIndex: 0n,
    parentRoot: fromHex(first!.root),
    body: { attestations: [] },
  };
  writeFileSync(path("future.ssz"), Block.serialize((await db.tryBlock(draft)).block));
  const args = ["transition", "--datadir", datadir, "--block", path("future.ssz")];
  expect((await cli(...args)).stdout).toContain(
    "valid, but its proof and its time were not checked",
  );
  expect((await cliJson(...args)).json.unchecked).toEqual(["proof", "time"]);
});
