import { spawnSync } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { needsTool } from "../support/needs.js";
import { check, scaled } from "./support/cases.js";
import { withDatabase } from "./support/database.js";
import { unpack } from "./support/formats.js";

/** Opens for writing and closes, unless a thread first enters `call` for the `nth` time. */
function isKilledOpening(datadir: string, nowMs: number, call: string, nth: number): boolean {
  const tracer = ["-f", "-o", "/dev/null", "-e", `trace=${call}`];
  const kill = ["-e", `inject=${call}:signal=KILL:when=${nth}`];
  const node = [process.execPath, join(import.meta.dirname, "support/open.mjs")];
  const { status, signal, stderr } = spawnSync(
    "strace",
    [...tracer, ...kill, ...node, datadir, String(nowMs)],
    // The tracer counts for each thread, so one thread should make all the calls.
    { encoding: "utf8", env: { ...process.env, UV_THREADPOOL_SIZE: "1" } },
  );
  if (signal !== "SIGKILL") expect(status, stderr).toBe(0);
  return signal === "SIGKILL";
}

/** The last syncs are those of the upgrade's batch; the rest is RocksDB's own recovery. */
const CHANGING_CALLS = ["fdatasync", "fsync", "/^rename", "/^unlink"];

check(
  "a kill during the upgrade leaves one format or the other, whole",
  {
    quick: 1,
    soak: CHANGING_CALLS.length,
    unit: "kills in an upgrade",
    needs: needsTool("strace", "-f", "true"),
    tags: "long",
  },
  async (random, index) => {
    const versions = new Set<number>();
    let kills = 0;
    for (let nth = 1; ; nth += scaled(random.integer(1, 2), 1), kills++) {
      const { expected, datadir, options, expectWhole } = await unpack("format-1");
      const wasKilled = isKilledOpening(datadir, expected.nowMs, CHANGING_CALLS[index]!, nth);
      await withDatabase({ ...options, readOnly: true }, async (db) => {
        versions.add(db.identity.schemaVersion);
        await expectWhole(db);
      });
      await withDatabase(options, expectWhole);
      rmSync(datadir, { recursive: true });
      if (!wasKilled) break;
    }
    expect([...versions]).toEqual([1, 2]);
    return kills;
  },
);
