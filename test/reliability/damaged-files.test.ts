import { readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { generateChain } from "../../src/main/testing/generate/generate-chain.js";
import type { Random } from "../../src/main/testing/generate/random.js";
import { hasCode } from "../../src/shared/errors.js";
import { backendOf, dumpTables } from "../support/engine.js";
import { copyOfFolder, scratchFolder } from "../support/files.js";
import { check, pick } from "./support/cases.js";
import { withDatabase } from "./support/database.js";
import { chainDigests, chainFiles, flipByte } from "./support/datadir.js";

const LOG = /^\d+\.log$/;
const LOG_BLOCK_BYTES = 32_768;
const RECORD_HEADER_BYTES = 7;
/** The types of a record that holds a whole batch, or the first part of one. */
const BATCH_STARTS = [1, 2];
/** Proofs this small stay in RocksDB, and a state of this many validators goes to a blob file. */
const chain = generateChain({ slots: 10, validators: 64, proofBytes: 4000 });
const options = { genesis: chain.genesis, clock: () => (chain.genesis.genesisTime + 40) * 1000 };

/** Each commit is synced. They lie in the log until a clean close moves them to table files. */
async function writeDatabase(place: "log" | "tables") {
  const datadir = scratchFolder();
  const { tables, crashed } = await withDatabase({ ...options, datadir }, async (db) => {
    for (const { ssz, slot } of chain.blocks()) {
      await db.importBlock(ssz);
      await db.signing.reserve(0, "attestation", slot);
    }
    return { tables: await dumpTables(backendOf(db)), crashed: copyOfFolder(datadir) };
  });
  return { datadir: place === "log" ? crashed : datadir, tables };
}

/** Every row, or `corrupt`. A directory that is refused must keep each of its bytes. */
async function readBack(datadir: string) {
  const before = chainDigests(datadir);
  let hasOpened = false;
  return withDatabase({ ...options, datadir }, (db) => {
    hasOpened = true;
    return dumpTables(backendOf(db));
  }).catch((error: unknown) => {
    if (!hasCode(error, "DATABASE_CORRUPT")) throw error;
    if (!hasOpened) expect(chainDigests(datadir)).toEqual(before);
    return "corrupt";
  });
}

function recordStarts(path: string): number[] {
  const log = readFileSync(path);
  const starts: number[] = [];
  for (let at = 0; at < log.length; ) {
    starts.push(at);
    at += RECORD_HEADER_BYTES + log.readUInt16LE(at + 4);
    const left = LOG_BLOCK_BYTES - (at % LOG_BLOCK_BYTES);
    if (left < RECORD_HEADER_BYTES) at += left;
  }
  return starts;
}

/** As after release 0.2.0, nothing then says how far the log was synced. */
const forgetSync = (datadir: string) => rmSync(chainFiles(datadir, /^SYNCED$/)[0]!);

const DAMAGES_PER_CASE = 8;
const plan = { quick: 1, soak: 8, unit: "damaged files" };

function checkDamage(
  name: string,
  file: RegExp,
  damage: (random: Random, path: string, round: number) => void,
  { mayBeUnused = false } = {},
) {
  check(name, { ...plan, tags: file === LOG ? undefined : "long" }, async (random) => {
    const { datadir, tables } = await writeDatabase(file === LOG ? "log" : "tables");
    for (let round = 0; round < DAMAGES_PER_CASE; round++) {
      const copy = copyOfFolder(datadir);
      damage(random, pick(random, chainFiles(copy, file)), round);
      const found = await readBack(copy);
      expect(found, `round ${round}`).toEqual(
        mayBeUnused && found !== "corrupt" ? tables : "corrupt",
      );
      rmSync(copy, { recursive: true });
    }
    return DAMAGES_PER_CASE;
  });
}

/** The length and the type, which RocksDB looks at before the checksum. */
function flipInHeader(random: Random, path: string, round: number): void {
  const starts = recordStarts(path);
  const start = pick(random, round % 2 === 0 ? starts.slice(-2) : starts);
  flipByte(random, path, start + 4 + (round % 3));
}

const flipAnywhere = (random: Random, path: string) => flipByte(random, path);

describe("is reported as corruption:", () => {
  checkDamage("a flipped byte in the log", LOG, flipAnywhere);
  checkDamage("a flipped length or type of a log record", LOG, flipInHeader);
  checkDamage("a flipped length or type of a manifest record", /^MANIFEST/, flipInHeader);
  checkDamage("a zeroed header inside the log", LOG, (random, path) => {
    const start = pick(random, recordStarts(path).slice(-6));
    writeFileSync(path, readFileSync(path).fill(0, start, start + RECORD_HEADER_BYTES));
  });
  checkDamage("a deleted table or blob file", /\.(sst|blob)$/, (_, path) => rmSync(path));
  checkDamage("a flipped byte in a table file", /\.sst$/, flipAnywhere, { mayBeUnused: true });
  checkDamage("a flipped byte in a blob file", /\.blob$/, flipAnywhere, { mayBeUnused: true });

  it.each(["CURRENT", "MANIFEST"])("a lost %s", async (name) => {
    const { datadir } = await writeDatabase("tables");
    for (const path of chainFiles(datadir, new RegExp(`^${name}`))) rmSync(path);
    expect(await readBack(datadir)).toBe("corrupt");
  });

  it("a torn log that a later one follows", async () => {
    const { datadir } = await writeDatabase("log");
    forgetSync(datadir);
    const log = chainFiles(datadir, LOG)[0]!;
    const bytes = readFileSync(log);
    const [tornAt, lastAt] = [recordStarts(log).at(-2)!, recordStarts(log).at(-1)!];
    writeFileSync(log.replace(/\d+\.log$/, "000999.log"), bytes.subarray(lastAt));
    truncateSync(log, tornAt + RECORD_HEADER_BYTES + 1);
    expect(await readBack(datadir)).toBe("corrupt");
  });
});

describe("a manifest that is cut short gives all the data or none", () => {
  const tuning = { logBytes: 2 ** 20 };
  const longer = generateChain({ slots: 300, validators: 64, proofBytes: 4000 });
  const WRITERS = {
    "after a kill, with flushed tables": async () => {
      const datadir = scratchFolder();
      return withDatabase({ ...options, datadir, tuning, clock: Date.now }, async (db) => {
        // An open view keeps the new files from being merged, which would give the cut away.
        db.openView();
        await db.signing.reserve(3, "proposal", 3);
        for (const { ssz } of longer.blocks()) await db.importBlock(ssz);
        await db.flush();
        return copyOfFolder(datadir);
      });
    },
    "after a close": async () => (await writeDatabase("tables")).datadir,
    "after a recovery": async () => {
      const { datadir } = await writeDatabase("log");
      return withDatabase({ ...options, datadir }, async () => copyOfFolder(datadir));
    },
  };

  it.each(Object.entries(WRITERS))("%s", { tags: "long" }, async (_, write) => {
    const datadir = await write();
    const readOnly = { ...options, datadir, readOnly: true };
    const read = () => withDatabase(readOnly, (db) => dumpTables(backendOf(db)));
    const tables = await read();
    const manifest = chainFiles(datadir, /^MANIFEST/).at(-1)!;
    for (const start of recordStarts(manifest).reverse()) {
      for (const length of [start + RECORD_HEADER_BYTES + 1, start]) {
        truncateSync(manifest, length);
        const found = await read().catch((error) => error.code);
        if (found !== "DATABASE_CORRUPT") expect(found, `at ${length} bytes`).toEqual(tables);
      }
    }
    await expect(read()).rejects.toMatchObject({ code: "DATABASE_CORRUPT" });
  });
});

it("opens with a torn log that an earlier recovery has dealt with but not deleted", async () => {
  const { datadir } = await writeDatabase("log");
  const log = chainFiles(datadir, LOG)[0]!;
  forgetSync(datadir);
  truncateSync(log, statSync(log).size - 1);
  const torn = readFileSync(log);
  await withDatabase({ ...options, datadir }, (db) => db.signing.reserve(1, "proposal", 7));
  const tables = await readBack(copyOfFolder(datadir));
  writeFileSync(log, torn);
  expect(tables).not.toBe("corrupt");
  expect(await readBack(datadir)).toEqual(tables);
});

check(
  "a log torn at any byte opens with the commits before the tear",
  { ...plan, tags: "long" },
  async (random) => {
    const { datadir } = await writeDatabase("log");
    forgetSync(datadir);
    const sizeBytes = statSync(chainFiles(datadir, LOG)[0]!).size;
    for (let round = 0; round < DAMAGES_PER_CASE; round++) {
      const copy = copyOfFolder(datadir);
      const log = chainFiles(copy, LOG)[0]!;
      const bytes = readFileSync(log);
      const start = pick(
        random,
        recordStarts(log).filter((at) => BATCH_STARTS.includes(bytes[at + 6]!)),
      );
      const end = round % 2 === 0 ? random.integer(0, sizeBytes) : start + random.integer(0, 8);
      truncateSync(log, round % 4 === 3 ? start : end);
      // Some file systems record the new length before the data, which then reads as zeros.
      if (round % 4 === 3) truncateSync(log, sizeBytes);
      const kept = readFileSync(log);
      const whole = [...chain.blocks()].filter(({ ssz }) =>
        kept.includes(Buffer.from(ssz.subarray(-16))),
      );
      await withDatabase({ ...options, datadir: copy }, async (db) => {
        // A block's batch goes on past its proof, so the last proof may belong to the torn one.
        expect(db.status().head.slot).toBeGreaterThanOrEqual(whole.length - 1);
        expect((await db.importResponse(chain.response())).head.slot).toBe(10);
      });
    }
    return DAMAGES_PER_CASE;
  },
);
