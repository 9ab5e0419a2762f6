import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { expect, test, vi } from "vitest";
import { retryIfChanged } from "../../src/main/cli/open-database.js";
import { writeOutput } from "../../src/main/cli/write-output.js";
import { VerityError } from "../../src/shared/errors.js";
import { cli, cliJson, cliPath } from "../support/cli.js";
import { scratchFolder } from "../support/files.js";
import { sampled } from "../support/sampled.js";
import { importedChain, start } from "./support.js";

test.each(["-", "/dev/stdout"])("--out %s carries the data alone", async (out) => {
  const { datadir, response } = await importedChain();
  const { child, status } = start("export", "--to", "99", "--out", out, "--datadir", datadir);
  const [data, report] = await Promise.all([buffer(child.stdout), text(child.stderr)]);
  expect(data.equals(readFileSync(response))).toBe(true);
  expect(report).toContain("30 blocks of slots 0 to 30");
  expect(await status).toBe(0);
});

test("an export to a closed pipe is no error, and claims no blocks", async () => {
  const { datadir } = await importedChain({ proofBytes: 100_000 });
  const { child, status } = start("export", "--out", "-", "--datadir", datadir);
  child.stdout.destroy();
  expect(await text(child.stderr)).toBe(
    "The reader closed the pipe, so the output was cut short.\n",
  );
  expect(await status).toBe(0);
});

sampled([
  ["status > /dev/full", "no space left"],
  ["status --json > /dev/full", "no space left"],
  ["status --help > /dev/full", "no space left"],
  ["export --out - > /dev/full", "no space left"],
  ["block head --out /dev/full", "no space left"],
  ['block head --out - > "$3"', "file too large"],
])("output that is lost is a failure: %s", async (command, cause) => {
  const { datadir, path } = await importedChain({ slots: 2, proofBytes: 100_000 });
  const script = `trap '' XFSZ; ulimit -f 50; "$0" "$1" ${command} --datadir "$2"`;
  const args = ["-c", script, process.execPath, cliPath, datadir, path("out")];
  const { status, stderr } = spawnSync("sh", args, { encoding: "utf8" });
  expect(stderr.trim().split("\n")).toEqual([expect.stringMatching(`OUTPUT_FAILED.*${cause}`)]);
  expect(status).toBe(1);
});

test("an empty range is reported as empty", async () => {
  const { datadir, path } = await importedChain({ slots: 2 });
  const { stdout } = await cli("export", "--from", "9", "--out", path("out"), "--datadir", datadir);
  expect(stdout).toMatch(/0 blocks.* is empty.* head is at slot 2/);
});

test("an overtaken read starts again for a file, but not for a stream", async () => {
  const overtakenOnce = (path: string) => {
    const read = vi.fn(() => writeOutput(path, pieces()));
    async function* pieces() {
      yield Buffer.from("first ");
      if (read.mock.calls.length === 1) throw new VerityError("DATABASE_CHANGED", "overtaken");
      yield Buffer.from("second");
    }
    return retryIfChanged(read);
  };
  const file = join(scratchFolder(), "out");
  await overtakenOnce(file);
  expect(readFileSync(file, "utf8")).toBe("first second");
  await expect(overtakenOnce("/dev/null")).rejects.toMatchObject({ code: "OUTPUT_FAILED" });
});

test("exported watermarks never replace higher ones", { tags: "long" }, async () => {
  const { datadir, genesis, path } = await importedChain();
  const exportFrom = (from: string) =>
    cliJson("watermarks", "export", path("marks.json"), "--datadir", from);
  await cli("init", "--datadir", path("new"), "--genesis", genesis);
  for (const from of [path("new"), datadir, datadir])
    expect((await exportFrom(from)).status).toBe(0);
  const saved = readFileSync(path("marks.json"), "utf8");
  expect(await exportFrom(path("new"))).toMatchObject({
    status: 1,
    json: { error: { message: expect.stringContaining("validator 2") } },
  });
  expect(readFileSync(path("marks.json"), "utf8")).toBe(saved);
});

test("a missing database comes with the next step", async () => {
  const datadir = join(scratchFolder(), "none");
  expect((await cli("status", "--datadir", datadir)).stderr).toContain("verity-db init");
  expect(existsSync(datadir)).toBe(false);
});
