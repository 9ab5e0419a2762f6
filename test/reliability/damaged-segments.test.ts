import {
  appendFileSync,
  copyFileSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { basename } from "node:path";
import { expect, it } from "vitest";
import type { Database } from "../../src/index.js";
import { generateChain } from "../../src/main/testing/generate/generate-chain.js";
import type { Random } from "../../src/main/testing/generate/random.js";
import { PAGE_BYTES, pageStart } from "../../src/shared/threads/shared-memory.js";
import { decodeResponse } from "../../src/shared/wire/chunks.js";
import { encodeBlocksByRangeRequest } from "../../src/shared/wire/requests.js";
import { scratchFolder, sha256 } from "../support/files.js";
import { check, pick } from "./support/cases.js";
import { withDatabase } from "./support/database.js";
import { chainDigests, chainFiles, flipByte, SEGMENT } from "./support/datadir.js";

const SLOTS = 12;
const PROOF_BYTES = 20_000;
const chain = generateChain({ slots: SLOTS, validators: 4, proofBytes: PROOF_BYTES });
const blocks = [...chain.blocks()];
const CORRUPT = { code: "DATABASE_CORRUPT" };
const plan = { quick: 2, soak: 10, unit: "damaged segments" };

async function writeDatabase() {
  const datadir = scratchFolder();
  const options = {
    datadir,
    genesis: chain.genesis,
    clock: () => (chain.genesis.genesisTime + 4 * SLOTS) * 1000,
    tuning: { segmentBytes: 65_536 },
  };
  await withDatabase(options, async (db) => {
    for (const { ssz } of blocks) await db.importBlock(ssz);
  });
  return { datadir, options, segments: chainFiles(datadir, SEGMENT) };
}

const LOSSES = {
  missing: (_: Random, path: string) => rmSync(path),
  "cut short": (random: Random, path: string) =>
    truncateSync(path, random.integer(0, statSync(path).size - 1)),
};

for (const [kind, lose] of Object.entries(LOSSES)) {
  check(`a segment that is ${kind} is named at open, and no byte changes`, plan, async (random) => {
    const { datadir, options, segments } = await writeDatabase();
    // A refused datadir must keep even its garbage.
    writeFileSync(segments[0]!.replace("00000001", "00000099"), "garbage");
    const path = pick(random, segments);
    lose(random, path);
    const before = chainDigests(datadir);
    for (const readOnly of [true, false]) {
      await expect(withDatabase({ ...options, readOnly }, async () => {})).rejects.toMatchObject({
        ...CORRUPT,
        message: expect.stringContaining(basename(path)),
      });
    }
    expect(chainDigests(datadir)).toEqual(before);
  });
}

/** Some byte of some proof. */
function placeInProof(random: Random, segments: readonly string[]) {
  const path = pick(random, segments);
  const bytes = readFileSync(path);
  const starts = blocks.map(({ ssz }) => bytes.indexOf(ssz.subarray(-PROOF_BYTES)));
  const start = pick(
    random,
    starts.filter((at) => at >= 0),
  );
  return { path, at: start + random.integer(0, PROOF_BYTES - 1) };
}

const ALTERATIONS = {
  "a flipped byte": (random: Random, segments: string[]) => {
    const { path, at } = placeInProof(random, segments);
    flipByte(random, path, at);
  },
  "a zeroed page": (random: Random, segments: string[]) => {
    const { path, at } = placeInProof(random, segments);
    writeFileSync(path, readFileSync(path).fill(0, pageStart(at), pageStart(at) + PAGE_BYTES));
  },
  "the proofs of another": (_: Random, [first, second]: string[]) =>
    writeFileSync(second!, Buffer.alloc(statSync(second!).size, readFileSync(first!))),
};

/** Each block reads as it was stored or as corruption, and a peer gets only those before the first of these. */
async function expectNeverMisread(db: Database): Promise<void> {
  const isDamaged: boolean[] = [];
  for (const { root, ssz } of blocks) {
    const read = await db.getBlock(root).catch((error: unknown) => {
      expect(error).toMatchObject({ ...CORRUPT, table: "block_proofs" });
      return "corrupt" as const;
    });
    isDamaged.push(read === "corrupt");
    if (read !== "corrupt") expect(sha256(read!.ssz!)).toBe(sha256(ssz));
  }
  expect(isDamaged).toContain(true);
  const response: Uint8Array[] = [];
  const serve = async () => {
    for await (const piece of db.serve.blocksByRange(encodeBlocksByRangeRequest(1, SLOTS)))
      response.push(Buffer.from(piece));
  };
  await expect(serve()).rejects.toMatchObject(CORRUPT);
  const chunks = [...decodeResponse(Buffer.concat(response))];
  expect(chunks.pop()?.code, "the last chunk is an error").toBe(2);
  expect(chunks.map(({ payload }) => sha256(payload))).toEqual(
    blocks.slice(0, chunks.length).map(({ ssz }) => sha256(ssz)),
  );
  await expect(db.verify()).rejects.toMatchObject(CORRUPT);
  await expect(db.backup(scratchFolder())).rejects.toMatchObject(CORRUPT);
}

for (const [kind, alter] of Object.entries(ALTERATIONS)) {
  check(
    `a segment with ${kind} is reported, and never read or served`,
    { ...plan, tags: "long" },
    async (random) => {
      const { options, segments } = await writeDatabase();
      // The open itself reads the head's proof, which is in the last.
      alter(random, segments.slice(0, -1));
      await withDatabase(options, expectNeverMisread);
    },
  );
}

it("a segment lost under an open database is corruption, to a reader and to the writer", async () => {
  const { options, segments } = await writeDatabase();
  for (const readOnly of [true, false]) {
    await withDatabase({ ...options, readOnly }, async (db) => {
      renameSync(segments[1]!, `${segments[1]}.away`);
      await expectNeverMisread(db);
      renameSync(`${segments[1]}.away`, segments[1]!);
    });
  }
});

it("garbage in the segments is left by a reader and removed by a writer", async () => {
  const { datadir, options, segments } = await writeDatabase();
  const intact = segments.map((path) => sha256(readFileSync(path)));
  for (const path of segments) appendFileSync(path, "a torn write");
  copyFileSync(segments[0]!, segments[0]!.replace("00000001", "00000099"));
  const before = chainDigests(datadir);
  await withDatabase({ ...options, readOnly: true }, (db) => db.verify());
  expect(chainDigests(datadir)).toEqual(before);
  await withDatabase(options, (db) => db.verify());
  expect(chainFiles(datadir, SEGMENT).map((path) => sha256(readFileSync(path)))).toEqual(intact);
});

it.each([
  ["the open segment is deleted", -1, (path: string) => rmSync(path)],
  ["the open segment is emptied", -1, (path: string) => truncateSync(path)],
  ["an older segment is deleted", 0, (path: string) => rmSync(path)],
  [
    "the open segment is replaced by a copy",
    -1,
    (path: string) => {
      copyFileSync(path, `${path}.copy`);
      renameSync(`${path}.copy`, path);
    },
  ],
])("once %s, the writer acknowledges nothing more", async (_, which, meddle) => {
  const options = {
    datadir: scratchFolder(),
    genesis: chain.genesis,
    tuning: { segmentBytes: 65_536 },
  };
  await withDatabase(options, async (db) => {
    for (const { ssz } of blocks.slice(0, 6)) await db.importBlock(ssz);
    const path = chainFiles(options.datadir, SEGMENT).at(which)!;
    meddle(path);
    await expect(db.importBlock(blocks[6]!.ssz)).rejects.toMatchObject({
      code: "IO_ERROR",
      message: expect.stringContaining(basename(path)),
    });
  });
});
