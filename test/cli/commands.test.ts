import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import type { Command } from "commander";
import { expect, test } from "vitest";
import { drawTree } from "../../src/main/cli/draw-tree.js";
import { createProgram } from "../../src/main/cli/program.js";
import { DEFAULT_STORE_TUNING, openChainStore } from "../../src/main/engine/store/datadir.js";
import { tables } from "../../src/main/engine/store/schema.js";
import { WriteBatch } from "../../src/main/engine/store/tables.js";
import { cli, cliJson } from "../support/cli.js";
import { open, responseOf } from "../support/engine.js";
import { importedChain, start } from "./support.js";

async function expectFailure(status: number, code: string, ...args: string[]) {
  const result = await cliJson(...args);
  expect(result, args.join(" ")).toMatchObject({ status, json: { error: { code } } });
  return result.json.error;
}

async function damage(datadir: string, change: (batch: WriteBatch) => void) {
  const batch = new WriteBatch();
  change(batch);
  const backend = await openChainStore(datadir, "read-write", DEFAULT_STORE_TUNING);
  await backend.write(batch.operations);
  await backend.close();
}

test("every help has an example", async () => {
  const visit = (command: Command, path: string): number => {
    let help = "";
    command.configureOutput({ writeOut: (part) => (help += part) }).outputHelp();
    expect(help).toContain(`Example:\n  ${path} `);
    return command.commands.reduce((sum, each) => sum + visit(each, `${path} ${each.name()}`), 1);
  };
  expect(visit(await createProgram(), "verity-db")).toBeGreaterThan(20);
});

test("generate, import, export and import again give the same bytes", {
  tags: "long",
}, async () => {
  const { path } = await importedChain({ slots: 1 });
  const generated = (await cliJson("generate", "--out", path("new"), "--slots", "12")).json;
  let input = generated.responseFiles[0];
  const heads = [];
  for (const datadir of [path("first"), path("second")]) {
    await cli("init", "--datadir", datadir, "--genesis", generated.genesisFile);
    heads.push((await cliJson("import", "--datadir", datadir, input)).json.head);
    input = `${datadir}.ssz_snappy`;
    const exported = await cliJson(
      "export",
      "--datadir",
      datadir,
      "--from",
      "0",
      "--to",
      "99",
      "--out",
      input,
    );
    expect(exported.json.blocks).toBe(12);
    expect(readFileSync(input).equals(readFileSync(generated.responseFiles[0]))).toBe(true);
  }
  expect(heads).toEqual([{ slot: 12, root: expect.any(String) }, heads[0]]);
});

test("beside a writer, reading commands work and writing ones are refused", {
  tags: "long",
}, async () => {
  const { chain, datadir, status, response, path } = await importedChain({ forkRate: 0.2 });
  const writer = await open({ datadir });
  const read = async (...args: string[]) => (await cliJson(...args, "--datadir", datadir)).json;
  expect((await read("status")).head).toEqual(status.head);
  expect(await read("block", "head", "--out", path("block"))).toMatchObject(status.head);
  expect(readFileSync(path("block"))).toEqual(Buffer.from([...chain.blocks()].at(-1)!.ssz));
  expect((await read("state", "finalized")).blockRoot).toBe(status.finalized.root);
  expect((await read("tree")).nodes).toEqual(await writer.getForkChoiceTree());
  expect((await read("verify")).blocks).toBe(31);
  const backup = await cliJson("backup", path("copy"), "--datadir", datadir);
  expect(backup.json).toMatchObject({ head: status.head, watermarks: 1 });
  expect(backup.stderr).toContain("rolls signing watermarks back");
  for (const args of [["import", response], ["prune"], ["compact"], ["serve", "--port", "0"]])
    await expectFailure(3, "DATABASE_LOCKED", ...args, "--datadir", datadir);
  for (const job of ["prune", "compact"])
    expect((await cliJson(job, "--datadir", path("copy"))).json.servedFromSlot).toBe(0);
});

test("failures have their exit statuses", { tags: "long" }, async () => {
  const { datadir, genesis, path } = await importedChain();
  const other = await importedChain({ seed: 2, slots: 1 });
  const at = ["--datadir", datadir];
  await expectFailure(1, "NOT_FOUND", "block", "31", ...at);
  await expectFailure(1, "UNKNOWN_PARENT_BLOCK", "import", other.response, ...at);
  const out = path("none/out");
  const unwritten = await expectFailure(1, "OUTPUT_FAILED", "export", "--out", out, ...at);
  expect(unwritten.message).toBe(`cannot write ${out}: no such file or directory`);
  await expectFailure(1, "INVALID_WATERMARKS", "watermarks", "import", genesis, ...at);
  await expectFailure(
    2,
    "INVALID_ARGUMENT",
    "export",
    "--from",
    "5",
    "--to",
    "4",
    "--out",
    path("out"),
    ...at,
  );
  await expectFailure(2, "INVALID_ARGUMENT", "serve", "--host", "", ...at);
  await expectFailure(2, "INVALID_ARGUMENT", "verify");
  await expectFailure(3, "IDENTITY_MISMATCH", "verify", "--genesis", other.genesis, ...at);
  await expectFailure(3, "DATABASE_EXISTS", "init", "--genesis", genesis, ...at);
  await expectFailure(3, "DATABASE_NOT_FOUND", "compact", "--datadir", path("none"));
  expect(existsSync(path("none"))).toBe(false);
});

test("verify names the damaged row, and watermarks leave a refused datadir", {
  tags: "long",
}, async () => {
  const { chain, datadir, genesis, path } = await importedChain();
  const { root } = [...chain.blocks()][4]!;
  await damage(datadir, (batch) => batch.delete(tables.diffs, root));
  const error = await expectFailure(3, "DATABASE_CORRUPT", "verify", "--datadir", datadir);
  expect(error.message).toContain(`state_diffs[${root}]`);

  await damage(datadir, (batch) => batch.delete(tables.metadata, "head"));
  await expectFailure(3, "DATABASE_CORRUPT", "status", "--datadir", datadir);
  const file = path("marks.json");
  expect((await cliJson("watermarks", "export", file, "--datadir", datadir)).json.watermarks).toBe(
    1,
  );
  writeFileSync(file, `\uFEFF${readFileSync(file, "utf8")}`);
  await cli("init", "--datadir", path("new"), "--genesis", genesis);
  for (const raised of [1, 0])
    expect(
      (await cliJson("watermarks", "import", file, "--datadir", path("new"))).json.raised,
    ).toBe(raised);
});

test("Ctrl-C keeps what was committed, and importing again resumes", { tags: "long" }, async () => {
  const { chain, genesis, response, path } = await importedChain();
  const at = ["--datadir", path("new")];
  await cli("init", "--genesis", genesis, ...at);
  const { child, status } = start("import", "-", ...at);
  const stderr = text(child.stderr);
  child.stdin.write(responseOf([...chain.blocks()].slice(0, 10)));
  await expect
    .poll(async () => (await cliJson("status", ...at)).json.head?.slot, { timeout: 120_000 })
    .toBe(10);
  child.kill("SIGINT");
  expect(await status).toBe(1);
  expect(await stderr).toMatch(/resume.*slot 10 /);
  expect((await cliJson("import", response, ...at)).json).toMatchObject({
    known: 10,
    imported: 20,
  });
});

test("status says why the safe target lags after an import, until a tick moves it", {
  tags: "long",
}, async () => {
  const { datadir } = await importedChain();
  const status = async () => (await cli("status", "--datadir", datadir)).stdout;
  expect(await status()).toMatch(/safe target +slot 0 .*next tick/);
  await (await open({ datadir, clock: () => Date.now() + 8000 })).close();
  expect(await status()).toMatch(/safe target +slot 29 +0x\w+\n/);
});

test("a closed pipe is no error", async () => {
  const { datadir } = await importedChain();
  const { child, status } = start("tree", "--from", "0", "--datadir", datadir);
  child.stdout.destroy();
  expect(await text(child.stderr)).toBe("");
  expect(await status).toBe(0);
});

test("side branches leave the trunk of a drawn tree", () => {
  const blocks = ["a0", "ba", "ca", "db", "ec"].map(([root, parent], slot) => ({
    slot,
    root: `0x${root}` as const,
    parentRoot: `0x${parent}` as const,
    proposerIndex: 0,
    weight: 0,
  }));
  expect(drawTree(blocks, new Set(["0xa", "0xc", "0xe"]), ({ root }) => root)).toEqual([
    "● 0xa",
    "├─● 0xb",
    "│ ● 0xd",
    "● 0xc",
    "● 0xe",
  ]);
});
