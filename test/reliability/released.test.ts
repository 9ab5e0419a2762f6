// The datadirs that past releases wrote, which come with the external test data.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import pMap from "p-map";
import { extract } from "tar";
import { describe, expect, it } from "vitest";
import {
  type Database,
  encodeBlocksByRangeRequest,
  openModuleStores,
  readResponseFile,
} from "../../src/index.js";
import { MAX_REQUEST_BLOCKS } from "../../src/shared/constants.js";
import { decodeResponse } from "../../src/shared/wire/chunks.js";
import { collect, importAll } from "../support/engine.js";
import { scratchFolder, sha256, sharedPath } from "../support/files.js";
import { dump } from "../support/modules.js";
import { needsSharedData } from "../support/needs.js";
import { withDatabase } from "./support/database.js";
import { chainDigests } from "./support/datadir.js";

const RELEASES = Object.entries({
  e572c51: ["fork", "checkpoint", "pruned", "full-size", "backup"],
  "2d1febc": ["fork", "backup", "checkpoint", "pruned", "archive", "upgraded", "upgraded-blobs"],
  "1f1c1c9": ["closed", "killed", "power-cut", "backup"],
});

const digestOf = (parts: readonly Uint8Array[]) => sha256(Buffer.concat(parts));

async function blocksOf(db: Database) {
  const canonical = await db.getCanonicalBlocks(0, db.status().head.slot);
  const refs = [...canonical, ...(await db.getForkChoiceTree(0))];
  refs.sort((a, b) => a.slot - b.slot || (a.root < b.root ? -1 : 1));
  const roots = new Set(refs.map(({ root }) => root));
  const blocks = await pMap(roots, async (root) => (await db.getBlock(root))!, { concurrency: 64 });
  return {
    count: blocks.length,
    canonical: canonical.length,
    withProof: blocks.filter(({ proof }) => proof).length,
    withBody: blocks.filter(({ body }) => body).length,
    sha256: digestOf(blocks.map(({ ssz, headerSsz }) => ssz ?? headerSsz)),
  };
}

async function servedBy(db: Database) {
  const { servedFromSlot, head } = db.status();
  const blocks: Uint8Array[] = [];
  for (let from = servedFromSlot; from <= head.slot; from += MAX_REQUEST_BLOCKS) {
    const request = encodeBlocksByRangeRequest(from, MAX_REQUEST_BLOCKS);
    for (const { payload } of decodeResponse(await collect(db.serve.blocksByRange(request))))
      blocks.push(payload);
  }
  return { count: blocks.length, sha256: digestOf(blocks) };
}

async function statesOf(db: Database, ids: readonly string[]) {
  const states: Record<string, string> = {};
  for (const id of ids)
    states[id] = sha256((await db.getState(/^\d+$/.test(id) ? Number(id) : (id as "head")))!.ssz);
  return states;
}

async function weightsOf(db: Database) {
  const weighted = (await db.getForkChoiceTree(0)).filter(({ weight }) => weight > 0);
  const lines = weighted.map(({ root, weight }) => `${root} ${weight}\n`).sort();
  return { blocks: lines.length, sha256: sha256(Buffer.from(lines.join(""))) };
}

async function votesOf(db: Database) {
  const { validators, toSlot } = await db.getValidators();
  return validators.map(({ lastVoteSlot, head, target, recentVotes }) => {
    const first = toSlot - recentVotes.length + 1;
    const slots = [...recentVotes].flatMap((mark, at) => (mark === "." ? [] : first + at));
    return { lastVoteSlot, head, target, recentSlots: slots.join(" ") };
  });
}

async function rejectedBy(db: Database) {
  const blocks = await pMap(await db.listRejectedBlocks(), async (block) => ({
    ...block,
    sha256: sha256((await db.getRejectedBlock(block.id))!),
  }));
  return blocks.sort((a, b) => (a.sha256 < b.sha256 ? -1 : 1));
}

/** Holds a database to the fields that `expected` has. */
async function expectReading(db: Database, expected: any) {
  const readers: Record<string, () => unknown> = {
    chainFingerprint: () => db.identity.chainFingerprint,
    status: () => db.status(),
    blocks: () => blocksOf(db),
    served: () => servedBy(db),
    states: () => statesOf(db, Object.keys(expected.states)),
    weights: () => weightsOf(db),
    watermarks: () => db.signing.export().watermarks,
    votes: () => votesOf(db),
    rejected: () => rejectedBy(db),
    otherKeys: () => db.signing.export().otherKeys ?? [],
  };
  const { clockMs: _, files: __, ...fields } = expected;
  const found: Record<string, unknown> = {};
  for (const name of Object.keys(fields)) found[name] = await readers[name]!();
  expect(found).toMatchObject(fields);
}

describe.each(RELEASES)("what release %s wrote", needsSharedData, (release, names) => {
  const source = sharedPath("released", release);
  const readExpected = () => JSON.parse(readFileSync(join(source, "expected.json"), "utf8"));

  async function unpack(name: string) {
    const folder = scratchFolder();
    const others = names.filter((other) => other !== name);
    const filter = (path: string) => !others.includes(path.replace(/^\.\//, "").split("/")[0]!);
    await extract({ file: join(source, "datadirs.tar.gz"), cwd: folder, filter });
    const expected = readExpected().datadirs[name];
    const time = { nowMs: expected.clockMs };
    const options = { datadir: join(folder, name), serveAllProofs: true, clock: () => time.nowMs };
    return { folder, expected, time, options };
  }

  it("is all tried here", () => {
    expect(Object.keys(readExpected().datadirs)).toEqual(names);
  });

  it.each(names)(
    "%s reads whole, read-only, and keeps every byte",
    { tags: "long" },
    async (name) => {
      const { expected, options } = await unpack(name);
      const before = chainDigests(options.datadir);
      const backup = join(scratchFolder(), "backup");
      await withDatabase({ ...options, readOnly: true }, async (db) => {
        const { reading, votes, rejected } = expected;
        await expectReading(db, { ...reading, ...(votes && { votes, rejected }) });
        await db.verify();
        await db.backup(backup);
      });
      expect(chainDigests(options.datadir)).toEqual(before);
      await withDatabase({ ...options, datadir: backup }, (db) =>
        expectReading(db, expected.reading),
      );
    },
  );

  it.each(names)(
    "%s carries on: its module, its votes, imports, a backup",
    { tags: "long" },
    async (name) => {
      const { folder, expected, time, options } = await unpack(name);
      const { reading, module, ticks, rest } = expected;
      const backup = join(scratchFolder(), "backup");
      const resumeModule = async (db: Database, stage: "resumed" | "afterRest") => {
        if (!module) return;
        await db.modules.load(join(folder, module.manifest ?? "module/resumed.toml"));
        await db.modules.caughtUp();
        expect(db.modules.list()).toMatchObject([{ cursor: module[stage].cursor }]);
      };
      const expectStore = async (datadir: string, stage: string) => {
        if (module) expect(await dump(datadir, module.name, "hex")).toEqual(module[stage].values);
      };

      await expectStore(options.datadir, "stored");
      await withDatabase(options, async (db) => {
        await expectReading(db, reading);
        await resumeModule(db, "resumed");
      });
      await expectStore(options.datadir, "resumed");
      await withDatabase({ ...options, workers: 1 }, async (db) => {
        for (const tick of ticks) {
          time.nowMs = tick.clockMs;
          await db.tick();
          await expectReading(db, tick);
        }
        time.nowMs = rest.clockMs;
        await db.tick();
        for (const file of rest.files) {
          const path = file.startsWith("chains/") ? sharedPath(file) : join(folder, file);
          await importAll(db, readResponseFile(path));
        }
        await expectReading(db, rest);
        await resumeModule(db, "afterRest");
        await db.backup(backup);
      });
      for (const datadir of [options.datadir, backup]) {
        await expectStore(datadir, "afterRest");
        await withDatabase({ ...options, datadir }, async (db) => {
          await expectReading(db, { ...rest, watermarks: reading.watermarks });
          await db.verify();
        });
      }
    },
  );

  it("its refused datadirs are refused, and its modules rewind as far as they did", {
    tags: "long",
  }, async () => {
    const { folder, options } = await unpack(names[0]!);
    const { refused = {}, datadirs } = readExpected();
    for (const [name, { code }] of Object.entries<any>(refused)) {
      const opening = withDatabase({ ...options, datadir: join(folder, name) }, async () => {});
      await expect(opening).rejects.toMatchObject({ code });
    }
    const { name, stored, rewound = stored, unreachableSlot } = datadirs[names[0]!].module;
    const stores = await openModuleStores(options.datadir);
    if (unreachableSlot)
      await expect(stores.rewind(name, unreachableSlot)).rejects.toThrow("cannot go back");
    await stores.rewind(name, rewound.cursor.slot);
    expect(await dump(options.datadir, name, "hex")).toEqual(rewound.values);
  });

  it("its watermark file imports into its backup", async () => {
    const { folder, options } = await unpack("backup");
    const { file, watermarks } = readExpected().watermarkFile;
    await withDatabase(options, async (db) => {
      await db.signing.import(JSON.parse(readFileSync(join(folder, file), "utf8")));
      await expectReading(db, { watermarks });
    });
  });
});
