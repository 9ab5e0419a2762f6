import { cpSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import type { Random } from "../../src/main/testing/generate/random.js";
import { scratchFolder } from "../support/files.js";
import { INDEXER, writeModule } from "../support/modules.js";
import { needsTool } from "../support/needs.js";
import { check, scaled } from "./support/cases.js";
import { ChildNode, valuesOf } from "./support/child-node.js";
import { chainFiles, SEGMENT } from "./support/datadir.js";

const needsPrlimit = needsTool("prlimit", "--nofile=1024", "true");
const OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"] as const;
const needsMount = needsTool(
  ...OWN_MOUNTS,
  "sh",
  "-c",
  'mount -t tmpfs tmpfs "$0"',
  import.meta.dirname,
);

/** Starts a command with a small disk at `disk`, and copies what it leaves there to `kept`. */
function onSmallDisk(kibibytes: number, disk: string, kept: string): string[] {
  const script = `disk=$1 kept=$2; shift 2
    mount -t tmpfs -o size=${kibibytes}k tmpfs "$disk" && "$@" && cp -r "$disk/." "$kept"`;
  return [...OWN_MOUNTS, "sh", "-c", script, "sh", disk, kept];
}

/** In turn the segments run out of room, with direct I/O and without, and then RocksDB's log. */
const FILLERS = [
  { slots: 120, proofBytes: 50_000, directIo: true },
  { slots: 120, proofBytes: 50_000, directIo: false },
  { slots: 1500, proofBytes: 4000, directIo: true },
];

/** Runs a node that must run out of space, and leaves what it wrote in `keptDatadir`. */
async function expectCleanStop(
  random: Random,
  index: number,
  launcher: string[],
  datadir: string,
  keptDatadir = datadir,
) {
  const { directIo, ...shape } = FILLERS[index % FILLERS.length]!;
  const node = new ChildNode({ ...shape, seed: random.integer(0, 2 ** 31) });
  const options = { tuning: { slabBlocks: shape.slots / 60, slabCount: 2, directIo } };
  const { status, stderr, reports } = await node.start(datadir, { launcher, options }).ended;
  expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
  for (const event of [
    "stopped",
    "import failed",
    "later reservation failed",
    "later flush failed",
  ])
    expect(valuesOf(reports, event), event).toEqual(["IO_ERROR"]);
  await node.expectKept(keptDatadir, reports);
  expect(await node.finish(keptDatadir)).toEqual(await node.finish(scratchFolder()));
}

check(
  "a full disk stops the writer, and the database resumes with room",
  { quick: 3, soak: 8, needs: needsMount, tags: "long" },
  (random, index) => {
    const [disk, kept] = [scratchFolder(), scratchFolder()];
    // RocksDB reserves 4 MiB for its manifest if it can, and then a little more is too little.
    const launcher = onSmallDisk(random.integer(1500, 4000), disk, kept);
    return expectCleanStop(random, index, launcher, join(disk, "db"), join(kept, "db"));
  },
);

check(
  "a disk too full for a new database is refused, and left empty",
  { quick: 1, soak: 8, needs: needsMount },
  async (random) => {
    const [disk, kept] = [scratchFolder(), scratchFolder()];
    const mustFail = ["sh", "-c", '! "$@"', "sh"];
    const launcher = [...onSmallDisk(random.integer(4, 100), disk, kept), ...mustFail];
    const node = new ChildNode({ slots: 1 });
    const { status, stderr } = await node.start(join(disk, "db"), { launcher }).ended;
    expect(status).toBe(0);
    expect(stderr).toContain("IO_ERROR");
    expect(readdirSync(kept)).toEqual([]);
  },
);

/** Counts blocks, and stores enough for each that 120 of them fill a small disk. */
const HOARDER = `export function onEvent({ block }, store) {
  if (!block) return;
  lib.setUint64(store, "blocks", (lib.getUint64(store, "blocks") ?? 0n) + 1n);
  store.set(block.root, new Uint8Array(20_000).fill(block.slot));
}`;

check(
  "a full disk under a module parks it alone, and it resumes with room",
  { quick: 1, soak: 8, needs: needsMount, tags: "long" },
  async (random) => {
    const node = new ChildNode({ slots: 120, proofBytes: 100, seed: random.integer(0, 2 ** 31) });
    const manifest = writeModule(scratchFolder(), "hoarder", HOARDER, "max_failures = 2");
    const [datadir, kept] = [scratchFolder(), scratchFolder()];
    await node.create(datadir);
    const disk = join(datadir, "modules");
    mkdirSync(disk);
    const launcher = onSmallDisk(random.integer(100, 2000), disk, kept);
    const options = { tuning: { slabBlocks: 2 } };
    const { status, reports } = await node.start(datadir, { launcher, options, manifest }).ended;
    expect(status).toBe(0);
    expect(valuesOf(reports, "imported")).toEqual(["all"]);
    expect(reports.filter(({ event }) => event.endsWith("failed"))).toEqual([
      { event: "module failed", value: "MODULE_FAILED" },
    ]);
    expect(valuesOf(reports, "module error")).toEqual([
      expect.stringContaining("hoarder.mdb (is its disk full?)"),
    ]);
    cpSync(kept, disk, { recursive: true });
    expect(await node.finish(datadir, manifest)).toEqual(
      await node.finish(scratchFolder(), manifest),
    );
  },
);

check(
  "a file size limit stops the writer, and the database resumes without it",
  { quick: 3, soak: 8, needs: needsPrlimit, tags: "long" },
  (random, index) =>
    expectCleanStop(
      random,
      index,
      ["prlimit", `--fsize=${random.integer(500_000, 5_000_000)}`],
      scratchFolder(),
    ),
);

check(
  "a node works, and restarts, within a limit on open files",
  { quick: 1, soak: 1, needs: needsPrlimit, tags: "long" },
  async (random) => {
    // Every proof fills a segment.
    const slots = scaled(700, 1300);
    const limit = scaled(512, 1024);
    const node = new ChildNode({ slots, proofBytes: 66_000, seed: random.integer(0, 2 ** 31) });
    const datadir = scratchFolder();
    const options = {
      workers: 2,
      tuning: { slabBlocks: 1, slabCount: 1, segmentBytes: 2 ** 16 },
    };
    const launcher = ["prlimit", `--nofile=${limit}`];
    const settings = { launcher, options, manifest: INDEXER, readsBack: true };
    for (const firstSlot of [0, 2 ** 20]) {
      const { stderr, reports } = await node.start(datadir, { ...settings, firstSlot }).ended;
      expect(stderr).toBe("");
      expect(reports.filter(({ event }) => event.endsWith("failed"))).toEqual([]);
      expect(valuesOf(reports, "read")).toEqual([slots]);
      expect(chainFiles(datadir, SEGMENT).length).toBeGreaterThan(limit);
    }
  },
);
