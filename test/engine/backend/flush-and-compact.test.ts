import { spawnSync } from "node:child_process";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, test, vi } from "vitest";
import {
  DEFAULT_ROCKSDB_TUNING,
  RocksDB,
} from "../../../src/main/engine/backend/rocksdb/options.js";
import { RocksDbBackend } from "../../../src/main/engine/backend/rocksdb/rocksdb-backend.js";
import { projectRoot, scratchFolder } from "../../support/files.js";
import { FAMILIES, hex, openRocksDb, put, rowsOf } from "./support.js";

test("restarts pile up neither table files nor text logs", { tags: "long" }, async () => {
  const folder = scratchFolder();
  for (let run = 0; run < 40; run++) {
    const backend = await openRocksDb(folder, run === 0 ? "create" : "read-write");
    await backend.write([put("a", Buffer.of(run).toString("hex"), "01")]);
    await backend.close();
  }
  expect(readdirSync(folder).length).toBeLessThan(26);
  expect(await rowsOf(await openRocksDb(folder, "read-only"), "a")).toHaveLength(40);
});

test("the log keeps to its bound when a family that was written once falls quiet", async () => {
  const [folder, logBytes] = [scratchFolder(), 2 ** 18];
  const tuning = { ...DEFAULT_ROCKSDB_TUNING, logBytes };
  const backend = await RocksDbBackend.open(folder, FAMILIES, "create", tuning);
  await backend.write([put("b", "01", "01")]);
  const deletes = Array(1000).fill({ type: "delete", family: "a", key: hex("00".repeat(30)) });
  for (let batch = 0; batch < 100; batch++) await backend.write(deletes);
  await backend.close();
  const logs = readdirSync(folder).filter((name) => name.endsWith(".log"));
  expect(logs.reduce((sum, name) => sum + statSync(join(folder, name)).size, 0)).toBeLessThan(
    3 * logBytes,
  );
});

test("without file descriptors a compaction is refused, and blocks and claims go on", {
  tags: "long",
}, () => {
  const entry = (name: string) => JSON.stringify(pathToFileURL(join(projectRoot, "dist", name)));
  const program = `
    import { closeSync, openSync } from "node:fs";
    import { openDatabase } from ${entry("index.js")};
    import { generateChain } from ${entry("testing.js")};
    const chain = generateChain({ slots: 6, validators: 4, proofBytes: 9000 });
    const blocks = [...chain.blocks()];
    const options = { genesis: chain.genesis, verifier: "none", tuning: { segmentBytes: 1 } };
    const db = await openDatabase({ ...options, datadir: process.argv[1], trustWatermarks: true });
    const taken = [];
    const takeAll = () => { try { for (;;) taken.push(openSync("/dev/null")); } catch {} };
    takeAll();
    const compacted = await db.compact().catch(({ code }) => code);
    for (const { ssz } of blocks.slice(0, 4)) await db.importBlock(ssz);
    await db.signing.reserve(0, "attestation", 4);
    takeAll();
    setTimeout(() => taken.forEach((descriptor) => closeSync(descriptor)), 200);
    for (const { ssz } of blocks.slice(4)) await db.importBlock(ssz);
    await db.compact();
    console.log(compacted, (await db.verify()).blocks);
    await db.close();`;
  const node = [process.execPath, "--input-type=module", "-e", program, scratchFolder()];
  const { stdout, stderr } = spawnSync("sh", ["-c", 'ulimit -n 512 && exec "$@"', "sh", ...node], {
    encoding: "utf8",
  });
  expect(stdout + stderr).toBe("BUSY 7\n");
});

test("a flush that fails is logged, and loses nothing", async () => {
  const [folder, logger] = [scratchFolder(), { warn: vi.fn() }];
  const tuning = { ...DEFAULT_ROCKSDB_TUNING, logger };
  const backend = await RocksDbBackend.open(folder, FAMILIES, "create", tuning);
  await backend.write([put("a", "01", "01")]);
  const flush = vi.spyOn(RocksDB.prototype, "flush").mockRejectedValue(new Error("no space"));
  await backend.close().finally(() => flush.mockRestore());
  expect(logger.warn).toHaveBeenCalledWith(expect.stringContaining("no space"));
  expect(await rowsOf(await openRocksDb(folder, "read-only"), "a")).toHaveLength(1);
});
