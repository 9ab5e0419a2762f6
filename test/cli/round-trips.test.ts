import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { encodeGossip } from "../../src/index.js";
import { formatVote } from "../../src/main/cli/format-report.js";
import { SignedBlock } from "../../src/ssz.js";
import { cli, cliJson, cliPath, runNode } from "../support/cli.js";
import { importedChain, start } from "./support.js";

test("import takes the blocks that block writes, as files and from a pipe", {
  tags: "long",
}, async () => {
  const { datadir, genesis, path } = await importedChain({ slots: 3, proofBytes: 200_000 });
  const at = ["--datadir", path("new")];
  await cli("init", "--genesis", genesis, ...at);
  for (const slot of ["1", "2", "3"])
    await cli("block", slot, "--out", path(slot), "--datadir", datadir);
  expect((await cliJson("import", path("1"), path("2"), ...at)).json.imported).toBe(2);
  const piped = await runNode([cliPath, "import", "-", "--json", ...at], readFileSync(path("3")));
  expect(JSON.parse(piped.stdout).head.slot).toBe(3);
});

test("import takes a gossip message, and says what a wrong file holds", {
  tags: "long",
}, async () => {
  const { chain, datadir, genesis, path } = await importedChain({ slots: 1, scheme: "leanvm" });
  const at = ["--datadir", path("new")];
  await cli("init", "--genesis", genesis, ...at);
  await cli("state", "1", "--out", path("state"), "--datadir", datadir);
  writeFileSync(path("gossip"), encodeGossip([...chain.blocks()][0]!.ssz));
  expect((await cliJson("import", path("gossip"), ...at)).json.imported).toBe(1);
  expect((await cli("import", path("state"), ...at)).stderr).toContain("it holds a State");
  expect((await cli("import", genesis, ...at)).stderr).toContain("it is text");
});

test("a new module follows the chain's slot time", { tags: "long" }, async () => {
  const { chain, datadir, path } = await importedChain({
    slots: 3,
    scheme: "leanvm",
    slotMs: 1500,
  });
  await cli("module", "new", path("times"));
  await cli("module", "run", path("times/module.toml"), "--datadir", datadir);
  const { stdout } = await cli("module", "get", "times", "slots/000003", "--datadir", datadir);
  expect(stdout).toContain(String(chain.genesis.genesisTime + 4.5));
});

test("the short roots of tree, and the names of checkpoints, are ids everywhere", {
  tags: "long",
}, async () => {
  const { datadir, status, path } = await importedChain({ forkRate: 0.3 });
  const run = async (...args: string[]) => (await cliJson(...args, "--datadir", datadir)).json;
  const drawn = (await cli("tree", "--from", "genesis", "--datadir", datadir)).stdout;
  const [, slot, side] = /├─● slot (\d+) +(0x\w+)/.exec(drawn)!;
  expect(await run("block", side!)).toMatchObject({ slot: Number(slot), canonical: false });
  expect((await run("state", side!.toUpperCase())).slot).toBe(Number(slot));
  const out = ["--out", path("out")];
  expect((await run("export", "--from", side!, ...out)).error.message).toContain("not a canonical");
  const range = await run(
    "export",
    "--from",
    "finalized",
    "--to",
    status.head.root.slice(0, 10),
    ...out,
  );
  expect(range).toMatchObject({ from: status.finalized.slot, to: status.head.slot });
  expect((await run("block", "0x0000000000")).error.code).toBe("NOT_FOUND");
  expect((await run("export", "--to", "newest", ...out)).error.code).toBe("INVALID_ARGUMENT");
});

test("block shows its attestations and their voters", async () => {
  const { chain, datadir } = await importedChain({ slots: 5 });
  const { data, aggregationBits } = SignedBlock.deserialize([...chain.blocks()][4]!.ssz).block.body
    .attestations[0]!;
  const { votes } = (await cliJson("block", "5", "--datadir", datadir)).json;
  expect(votes[0]).toMatchObject({
    target: { slot: Number(data.target.slot) },
    voters: aggregationBits.getTrueBitIndexes(),
  });
  expect((await cli("block", "5", "--datadir", datadir)).stdout).toContain(formatVote(votes[0]));
  expect(formatVote({ ...votes[0], voters: [0, 1, 2, 5, 7, 8] })).toContain(
    "0-2, 5, 7-8 (6 in all)",
  );
});

test("serve takes the flags of other clients, and outlives a SIGHUP", async () => {
  const { datadir } = await importedChain({ slots: 1 });
  const { child, status } = start(
    "serve",
    "--data-dir",
    datadir,
    "--api-port=0",
    "--metrics-port=0",
    "--json",
  );
  const { url, metricsUrl } = JSON.parse((await once(child.stdout, "data"))[0]);
  child.kill("SIGHUP");
  expect((await fetch(`${url}/lean/v0/health`)).status).toBe(200);
  expect(await (await fetch(metricsUrl)).text()).toContain("lean_head_slot 1\n");
  expect((await fetch(new URL("/lean/v0/health", metricsUrl))).status).toBe(404);
  child.kill("SIGTERM");
  expect(await status).toBe(0);
});

test("--keep-proofs outlasts the commands without it, and status shows it with the disk in use", {
  tags: "long",
}, async () => {
  const { datadir, response } = await importedChain({ slots: 4, proofBytes: 200_000 });
  const run = (...args: string[]) => cliJson(...args, "--datadir", datadir);
  expect((await run("import", response, "--keep-proofs", "100")).status).toBe(2);
  await run("import", response, "--keep-proofs", "all");
  await run("prune");
  expect((await cli("status", "--datadir", datadir)).stdout).toMatch(
    /kept +all\ndisk in use +[\d.]+ [kM]B/,
  );
  await run("prune", "--keep-proofs", "50000");
  const { keepProofs, diskBytes } = (await run("status")).json;
  expect(keepProofs).toBe(50_000);
  expect(diskBytes).toBeGreaterThan(800_000);
});
