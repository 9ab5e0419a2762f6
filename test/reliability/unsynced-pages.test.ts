// A power cut on real files: each page that was never synced is kept, zeroed, stale or cut off.
import {
  appendFileSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { basename, join } from "node:path";
import { expect, it } from "vitest";
import { exportWatermarks } from "../../src/index.js";
import { generateChain } from "../../src/main/testing/generate/generate-chain.js";
import type { Random } from "../../src/main/testing/generate/random.js";
import { PAGE_BYTES, pageStart } from "../../src/shared/threads/shared-memory.js";
import { copyOfFolder, scratchFolder } from "../support/files.js";
import { sampled } from "../support/sampled.js";
import { check, pick } from "./support/cases.js";
import { withDatabase } from "./support/database.js";
import { chainDigests, chainFiles } from "./support/datadir.js";

const LOG = /^\d+\.log$/;
const [SYNCED_SLOT, SLOTS] = [30, 70];
const CUTS_PER_CASE = 6;
const CORRUPT = { code: "DATABASE_CORRUPT" };
/** Finality stands still, so the blocks after the reservation are written and not synced. */
const stalls = [{ from: 20, to: SLOTS }];
const chain = generateChain({ slots: SLOTS, validators: 8, proofBytes: 3000, stalls });
const options = {
  genesis: chain.genesis,
  clock: () => (chain.genesis.genesisTime + 4 * SLOTS) * 1000,
};

/** The files as a running writer has them, and how much of its log is synced. */
function writeAndCrash() {
  const datadir = scratchFolder();
  return withDatabase({ ...options, datadir }, async (db) => {
    let syncedBytes = 0;
    for (const { ssz, slot } of chain.blocks()) {
      await db.importBlock(ssz);
      if (slot > SYNCED_SLOT) continue;
      await db.signing.reserve(3, "attestation", slot);
      syncedBytes = statSync(chainFiles(datadir, LOG).at(-1)!).size;
    }
    return { crashed: copyOfFolder(datadir), syncedBytes };
  });
}

function losePages(random: Random, log: string, syncedBytes: number): void {
  const written = readFileSync(log);
  const bytes = Buffer.from(written);
  const lossRate = pick(random, [2, 10, 30]);
  for (let page = pageStart(syncedBytes); page < bytes.length; page += PAGE_BYTES) {
    if (random.integer(1, lossRate) > 1) continue;
    const [from, to] = [Math.max(page, syncedBytes), Math.min(page + PAGE_BYTES, bytes.length)];
    const other = pageStart(random.integer(0, Math.max(0, written.length - PAGE_BYTES)));
    bytes.fill(pick(random, [0, written.subarray(other, other + PAGE_BYTES)]), from, to);
  }
  const length = pick(random, [bytes.length, random.integer(syncedBytes, bytes.length)]);
  writeFileSync(log, bytes.subarray(0, length));
}

/** Recovers, writes the blocks that were lost, and loses power before those are synced. */
function crashAgain(random: Random, datadir: string) {
  return withDatabase({ ...options, datadir }, async (db) => {
    await db.flush();
    const log = chainFiles(datadir, LOG).at(-1)!;
    const syncedBytes = statSync(log).size;
    for (const { ssz } of chain.blocks()) await db.importBlock(ssz);
    const crashed = copyOfFolder(datadir);
    losePages(random, chainFiles(crashed, LOG).at(-1)!, syncedBytes);
    return crashed;
  });
}

async function expectAcknowledged(datadir: string) {
  const before = chainDigests(datadir);
  const seen = await withDatabase(
    { ...options, datadir, readOnly: true },
    async (db) => db.status().head,
  );
  expect(chainDigests(datadir)).toEqual(before);
  expect(seen.slot).toBeGreaterThanOrEqual(SYNCED_SLOT);
  await withDatabase({ ...options, datadir }, async (db) => {
    expect(db.status().head).toEqual(seen);
    expect(db.signing.export().watermarks).toMatchObject([{ slot: SYNCED_SLOT }]);
    await db.verify();
    await db.importResponse(chain.response());
  });
  await withDatabase({ ...options, datadir }, async (db) =>
    expect(db.status().head.slot).toBe(SLOTS),
  );
}

check(
  "unsynced pages may be lost in any order",
  { quick: 1, soak: 30, unit: "power cuts", tags: "long" },
  async (random) => {
    const { crashed, syncedBytes } = await writeAndCrash();
    for (let cut = 0; cut < CUTS_PER_CASE; cut++) {
      const datadir = copyOfFolder(crashed);
      losePages(random, chainFiles(datadir, LOG).at(-1)!, syncedBytes);
      await expectAcknowledged(await crashAgain(random, copyOfFolder(datadir)));
      await expectAcknowledged(datadir);
    }
    return 2 * CUTS_PER_CASE;
  },
);

const LOG_BLOCK_BYTES = 32_768;

/** The end of the log from `from` on, as a power cut may leave it. */
const TAILS: [string, (log: Buffer, from: number) => Buffer][] = [
  ["zeros", (log, from) => Buffer.from(log).fill(0, from)],
  ["a cut", (log, from) => log.subarray(0, from)],
  // These keep their place in a block, so their checksums pass.
  [
    "older records",
    (log, from) => Buffer.concat([log.subarray(0, from), log.subarray(from - LOG_BLOCK_BYTES)]),
  ],
];

it.each(TAILS)(
  "the log may end in %s from any unsynced page",
  { tags: "long" },
  async (_, tailOf) => {
    const { crashed, syncedBytes } = await writeAndCrash();
    const written = readFileSync(chainFiles(crashed, LOG).at(-1)!);
    expect(written.length - syncedBytes).toBeGreaterThan(3 * LOG_BLOCK_BYTES);
    for (
      let from = pageStart(syncedBytes) + PAGE_BYTES;
      from < written.length;
      from += PAGE_BYTES
    ) {
      const datadir = copyOfFolder(crashed);
      writeFileSync(chainFiles(datadir, LOG).at(-1)!, tailOf(written, from));
      await withDatabase({ ...options, datadir }, async (db) => {
        expect(db.status().head.slot).toBeGreaterThanOrEqual(SYNCED_SLOT);
        expect(db.signing.export().watermarks).toMatchObject([{ slot: SYNCED_SLOT }]);
        await db.verify();
      });
      rmSync(datadir, { recursive: true });
    }
  },
);

it.each(TAILS)("the log may end in %s from the start of a block", async (_, tailOf) => {
  const { crashed, syncedBytes } = await writeAndCrash();
  const log = chainFiles(crashed, LOG).at(-1)!;
  const from = Math.ceil(syncedBytes / LOG_BLOCK_BYTES) * LOG_BLOCK_BYTES;
  writeFileSync(log, tailOf(readFileSync(log), from));
  await expectAcknowledged(crashed);
});

it("a log that was never synced may start with the records of an earlier log", async () => {
  const { crashed: datadir } = await writeAndCrash();
  const earlier = readFileSync(chainFiles(datadir, LOG).at(-1)!);
  await withDatabase({ ...options, datadir }, async () => {});
  const crashed = await withDatabase({ ...options, datadir }, async () => copyOfFolder(datadir));
  writeFileSync(chainFiles(crashed, LOG).at(-1)!, earlier.subarray(0, 4 * PAGE_BYTES));
  await expectAcknowledged(crashed);
});

it("a later log is dropped if the one before has lost its unsynced end", async () => {
  const { crashed, syncedBytes } = await writeAndCrash();
  const log = chainFiles(crashed, LOG).at(-1)!;
  const bytes = readFileSync(log);
  const secondBatch = syncedBytes + 7 + bytes.readUInt16LE(syncedBytes + 4);
  const later = bytes.subarray(secondBatch, secondBatch + 7 + bytes.readUInt16LE(secondBatch + 4));
  expect(later[6], "a whole batch in one record").toBe(1);
  writeFileSync(join(log, "..", "000999.log"), later);
  truncateSync(log, syncedBytes);
  await expectAcknowledged(crashed);
});

it("a later log is dropped if the one before was never synced, and is lost whole", async () => {
  const { crashed: datadir } = await writeAndCrash();
  const more = generateChain({
    slots: SLOTS + 2,
    validators: 8,
    proofBytes: 3000,
    stalls: [{ from: 20, to: SLOTS + 2 }],
  });
  await withDatabase({ ...options, datadir }, async () => {});
  const [crashed, firstBytes] = await withDatabase({ ...options, datadir }, async (db) => {
    const [, next] = [...more.blocks()].slice(SLOTS - 1);
    await db.tick({ interval: db.currentInterval() + 1 });
    const bytes = statSync(chainFiles(datadir, LOG).at(-1)!).size;
    await db.importBlock(next!.ssz);
    return [copyOfFolder(datadir), bytes] as const;
  });
  const log = chainFiles(crashed, LOG).at(-1)!;
  writeFileSync(join(log, "..", "000999.log"), readFileSync(log).subarray(firstBytes));
  truncateSync(log, 0);
  await withDatabase({ ...options, datadir: crashed }, async (db) =>
    expect(db.status().head.slot).toBe(SLOTS),
  );
});

sampled([
  ["its end", (entry: Buffer) => entry.fill(0, entry.length >> 1)],
  ["its first sector", (entry: Buffer, at: number) => entry.fill(0, 0, 512 - (at % 512))],
])(
  "an append to the manifest that has lost %s is torn, unless the logs are gone",
  async (_, tear) => {
    const { crashed } = await writeAndCrash();
    const manifest = chainFiles(crashed, /^MANIFEST/).at(-1)!;
    const entry = Buffer.alloc(1007, 1);
    entry.writeUInt16LE(1000, 4);
    appendFileSync(manifest, tear(entry, statSync(manifest).size));
    const withoutLogs = copyOfFolder(crashed);
    for (const file of chainFiles(withoutLogs, /\.log$|^SYNCED$/)) rmSync(file);
    await expect(
      withDatabase({ ...options, datadir: withoutLogs }, async () => {}),
    ).rejects.toMatchObject(CORRUPT);
    expect((await exportWatermarks(crashed)).watermarks).toHaveLength(1);
    await expectAcknowledged(crashed);
  },
);

sampled([
  ["a zeroed page", (log: string) => writeFileSync(log, readFileSync(log).fill(0, 8192, 12_288))],
  ["a cut", (log: string, syncedBytes: number) => truncateSync(log, syncedBytes - 1)],
  ["a deletion", (log: string) => rmSync(log)],
])("%s of what was synced is corruption, and what is left still exports", async (damage, apply) => {
  const { crashed: datadir, syncedBytes } = await writeAndCrash();
  const log = chainFiles(datadir, LOG).at(-1)!;
  apply(log, syncedBytes);
  const before = chainDigests(datadir);
  const named = { ...CORRUPT, message: expect.stringContaining(basename(log)) };
  await expect(withDatabase({ ...options, datadir }, async () => {})).rejects.toMatchObject(named);
  await expect(exportWatermarks(datadir)).rejects.toMatchObject(named);
  const heard: unknown[] = [];
  const { watermarks } = await exportWatermarks(datadir, undefined, {
    onLogDamage: (error) => heard.push(error),
  });
  const left = { "a zeroed page": [SYNCED_SLOT], "a cut": [SYNCED_SLOT - 1], "a deletion": [] }[
    damage
  ];
  expect(watermarks.map(({ slot }) => slot)).toEqual(left);
  expect(heard).toMatchObject([named]);
  expect(chainDigests(datadir)).toEqual(before);
});

it("after a clean close the logs hold nothing that is needed", async () => {
  const { crashed: datadir } = await writeAndCrash();
  await withDatabase({ ...options, datadir }, (db) => db.signing.reserve(3, "attestation", SLOTS));
  for (const log of chainFiles(datadir, LOG)) rmSync(log);
  await withDatabase({ ...options, datadir }, async (db) => {
    expect([db.status().head.slot, db.signing.export().watermarks[0]?.slot]).toEqual([
      SLOTS,
      SLOTS,
    ]);
  });
});
