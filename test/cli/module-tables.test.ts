import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { textCell } from "../../src/main/cli/spreadsheet-cells.js";
import {
  type LocalStore,
  openModuleStore,
  setJson,
  setUint64,
  setValue,
} from "../../src/module-store.js";
import { SignedBlock } from "../../src/ssz.js";
import { routesOf } from "../http/support.js";
import { eventually, startFollower, startProducer, testChain } from "../net/support.js";
import { cli, cliJson } from "../support/cli.js";
import { open } from "../support/engine.js";
import { scratchFolder } from "../support/files.js";
import { writeModule } from "../support/modules.js";
import { importedChain } from "./support.js";

const long = { tags: "long" };

async function storeWith(fill: (store: LocalStore) => void) {
  const { datadir } = await importedChain({ slots: 1 });
  const store = await openModuleStore({
    directory: join(datadir, "modules"),
    name: "a",
    maxStateBytes: 1e7,
  });
  await store.transaction(fill);
  await store.close();
  const run = (verb: string, ...args: string[]) =>
    cli("module", verb, "a", ...args, "--datadir", datadir);
  const csv = async (prefix: string) =>
    (await run("dump", prefix, "--format", "csv")).stdout.split("\r\n").slice(0, -1);
  return { datadir, run, csv };
}

test("a dump keeps every digit of JSON that another language wrote", async () => {
  const stored = '{"list": [18446744073709551615, 7], "pi": 3.14159265358979323846, "one": 1.0}';
  const { csv, run } = await storeWith((store) => {
    store.set("r", Buffer.from(stored));
    store.set("twice", Buffer.from('{"n":1,"n":2}'));
  });
  const table = ["key,list,pi,one", 'r,"[18446744073709551615,7]",3.14159265358979323846,1.0'];
  expect(await csv("r")).toEqual(table);
  expect((await run("dump", "r", "--format", "csv", "--as", "json")).stdout).toContain(table[1]);
  expect((await run("dump", "r", "--as", "json")).stdout).toBe(
    `{"key":"r","type":"json","value":${stored.replaceAll(" ", "")}}\n`,
  );
  expect((await csv("twice"))[1]).toBe('twice,text,"{""n"":1,""n"":2}"');
});

test("JSON rows become a table with a column for each field of any row", async () => {
  const { csv, run } = await storeWith((store) => {
    setValue(store, "r/a", {
      slot: 1,
      type: "007",
      wei: 2n ** 64n,
      root: Uint8Array.of(1),
      ok: true,
      key: -1.5,
    });
    store.set(
      "r/b",
      Buffer.from('{ "wei": 18446744073709551615, "slot": 2, "type": "a;=1", "ok": null }'),
    );
    for (let row = 0; row < 1500; row++) setJson(store, `r/c${row}`, { slot: 2 ** 53 - 1 });
    setJson(store, "r/d", { "=late": [1, "x"], constructor: "é" });
    setUint64(store, "s/count", 5);
    setJson(store, "s/row", { value: 1 });
  });
  const file = join(scratchFolder(), "table.csv");
  await run("dump", "r/", "--format", "csv", "--out", file);
  expect(readFileSync(file, "utf8")).toMatch(/^\ufeffkey,/);
  const lines = await csv("r/");
  expect([...lines.slice(0, 4), lines.at(-1)]).toEqual([
    "key,slot,type,wei,root,ok,value.key,'=late,constructor",
    "r/a,1,'007,'18446744073709551616,0x01,true,-1.5,,",
    'r/b,2,"a;=1",\'18446744073709551615,,,,,',
    "r/c0,'9007199254740991,,,,,,,",
    'r/d,,,,,,,"[1,""x""]",é',
  ]);
  expect(await csv("s/")).toEqual([
    "key,type,value,value.value",
    "s/count,uint64,5,",
    "s/row,json,,1",
  ]);
});

test(
  "a row with a control character keeps its columns, and a prefix without keys is warned of",
  long,
  async () => {
    const { csv, run } = await storeWith((store) => setJson(store, "r", { name: "a\u0085b" }));
    expect(await csv("r")).toEqual(["key,name", "r,a\u0085b"]);
    expect((await run("dump", "rr")).stderr).toContain('no key starts with "rr"');
  },
);

test("rows that make no table are refused before any output", long, async () => {
  const { run } = await storeWith((store) => {
    for (let row = 0; row <= 1000; row++) setJson(store, `${row}`, { [`field${row}`]: 1 });
  });
  expect(await run("dump", "--format", "csv")).toMatchObject({
    status: 1,
    stdout: "",
    stderr: expect.stringContaining("--as text"),
  });
});

test("only text that a spreadsheet would change gets an apostrophe", () => {
  const changed = [
    "=1",
    " +1",
    "-a",
    "@a",
    "\tx",
    "'x",
    "007",
    "1e5",
    "1.5E-3",
    "1/2",
    "3-4",
    "2024-01-02T03:04:05",
    "12:30 pm",
    "MAR1",
    "2 Sept",
    "50%",
    "$5",
    "(5)",
    "TRUE",
    "#N/A",
  ];
  const kept = [
    "",
    "abc",
    "0x1e5",
    "votes/1",
    "zeam_0",
    "e5",
    "may",
    "2023-11-14T22:13:20.000Z",
    "a=1",
    "é",
  ];
  expect([...changed, ...kept].filter((text) => textCell(text) === `'${text}`)).toEqual(changed);
  expect(kept.map(textCell)).toEqual(kept);
});

test("get, dump and the routes show a value in the same way", long, async () => {
  const { datadir, run } = await storeWith((store) => {
    setUint64(store, "count", 2n ** 63n + 1n);
    setValue(store, "json", { n: 1n });
    store.set("raw", Uint8Array.of(255));
    store.set("text", Buffer.from("1e5"));
  });
  const rows = (await run("dump")).stdout
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(rows.map(({ value }) => value)).toEqual([
    "9223372036854775809",
    { n: { $bigint: "1" } },
    "0xff",
    "1e5",
  ]);
  const { json } = await routesOf(await open({ datadir }));
  expect((await json("modules/a/entries")).entries).toEqual(rows);
  for (const row of rows) {
    expect(await json(`modules/a/value?key=${row.key}`)).toMatchObject(row);
    expect(JSON.parse((await run("get", row.key, "--json")).stdout)).toEqual(row.value);
  }
});

test(
  "an analyst adds a module to a running node, mends it, rewinds it and dumps its table",
  long,
  async () => {
    const chain = testChain({ slots: 60, validators: 12, stalls: [{ from: 21, to: 60 }] });
    const producer = await startProducer(chain, 40);
    const [folder, parked] = [join(scratchFolder(), "my modules"), scratchFolder()];
    mkdirSync(folder);
    writeFileSync(join(folder, "broken.toml"), "name = ");
    writeModule(folder, "bystander", "export function onEvent() {}");
    const node = await startFollower(chain, ["--bootnode", producer.address, "--module", folder]);
    const verity = (...args: string[]) => cliJson("module", ...args, "--datadir", node.datadir);
    const moduleAt = (name: string, state: string, slot: number) =>
      eventually(() => node.get(`modules/${name}`)).toMatchObject({ state, cursor: { slot } });
    const hangUp = () => process.kill(node.pid, "SIGHUP");

    // The bug shows only from slot 21, when half the validators stop: it credits all of them.
    const source = (voters: string) => `export function onEvent({ type, block }, store) {
    for (const vote of type === "block-applied" ? block.votes : []) {
      for (const validator of ${voters}) {
        const key = "validators/" + lib.sortableNumber(validator, 4);
        const votes = (lib.getJson(store, key)?.votes ?? 0) + 1;
        lib.setJson(store, key, { validator, votes, lastVoteSlot: vote.slot });
      }
    }
  }`;
    const settings = 'reverts = "automatic"';
    const manifest = writeModule(
      folder,
      "table",
      source("vote.voters.length > 6 ? vote.voters : Array(12).keys()"),
      settings,
    );
    expect(await verity("run", manifest)).toMatchObject({
      status: 3,
      json: { error: { message: expect.stringMatching(/--module.*SIGHUP/) } },
    });
    hangUp();
    await moduleAt("table", "running", 40);

    const table = async () =>
      (
        await cli(
          "module",
          "dump",
          "table",
          "validators/",
          "--format",
          "csv",
          "--datadir",
          node.datadir,
        )
      ).stdout;
    const tableOfChain = (lastSlot: number) => {
      const votes = chain
        .blocks(1, lastSlot)
        .flatMap((ssz) => SignedBlock.deserialize(ssz).block.body.attestations);
      const rows = Array.from({ length: 12 }, (_, index) => {
        const own = votes.filter(({ aggregationBits }) => aggregationBits.get(index));
        return `validators/${String(index).padStart(4, "0")},${index},${own.length},${own.at(-1)!.data.slot}\r\n`;
      });
      return `key,validator,votes,lastVoteSlot\r\n${rows.join("")}`;
    };
    expect(await table()).not.toBe(tableOfChain(40));

    const rewind = () => verity("rewind", "table", "--to", chain.root(20).slice(0, 10));
    expect(await rewind()).toMatchObject({
      status: 3,
      json: { error: { message: expect.stringContaining("move it out") } },
    });
    renameSync(manifest, join(parked, "table.toml"));
    hangUp();
    await moduleAt("table", "unloaded", 40);
    expect(await rewind()).toMatchObject({
      status: 0,
      json: { to: { slot: 20 }, blocks: 20, keys: 12 },
      stderr: expect.stringContaining("discards what table wrote after slot 20, up to slot 40"),
    });
    expect(await table()).toBe(tableOfChain(20));

    await producer.call("import", chain.blocks(41, 60));
    await moduleAt("bystander", "running", 60);
    writeModule(folder, "table", source("vote.voters"), settings);
    hangUp();
    await moduleAt("table", "running", 60);
    expect(await table()).toBe(tableOfChain(60));
    expect(node.output.stderr).toContain("broken.toml");
    expect(await node.kill("SIGTERM")).toBe(0);
  },
);
