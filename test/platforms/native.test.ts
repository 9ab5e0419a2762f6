import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { loadNative } from "../../src/shared/installation.js";
import { importedChain } from "../cli/support.js";
import { cli, cliPath } from "../support/cli.js";
import { projectRoot, scratchFolder } from "../support/files.js";

const HANG_MS = 150_000;

function runWithBroken(binary: string, args: string[], from = "", to = "") {
  const folder = scratchFolder();
  const NODE_OPTIONS = `--require ${JSON.stringify(join(projectRoot, "test/platforms/break-binary.cjs"))}`;
  const env = {
    ...process.env,
    NODE_OPTIONS,
    BROKEN_BINARY: binary,
    BROKEN_FROM: from,
    BROKEN_TO: to,
    BROKEN_FOLDER: folder,
  };
  const result = spawnSync(process.execPath, args, {
    cwd: projectRoot,
    env,
    encoding: "utf8",
    timeout: HANG_MS,
  });
  return { ...result, failedLoads: readdirSync(folder).length };
}

test("without hashtree, the main thread and a worker compute the same roots", {
  tags: "long",
}, async () => {
  const { genesis, response, status, path } = await importedChain({ validators: 300 });
  const at = ["--datadir", path("new"), "--json"];
  await cli("init", "--genesis", genesis, ...at);
  const imported = runWithBroken("hashtree", [
    cliPath,
    "import",
    response,
    "--workers",
    "1",
    ...at,
  ]);
  expect(imported.status, imported.stderr).toBe(0);
  expect(JSON.parse(imported.stdout).head).toEqual(status.head);
  expect(imported.failedLoads).toBeGreaterThanOrEqual(2);
});

test.runIf(process.platform === "linux").each([
  [
    "rocksdb-native",
    "libatomic.so.1",
    "libatomic.so.9",
    /lacks the library libatomic\.so\.9; install/,
  ],
  ["rocksdb-native", "GLIBC_2.34", "GLIBC_2.94", /needs glibc 2\.94 or later/],
  ["snappy", "", "", /file too short/],
  ["crc32", "", "", /file too short/],
  ["fs-native-extensions", "", "", /file too short/],
  ["lmdb", "GLIBC_2.34", "GLIBC_2.94", /needs glibc 2\.94 or later/],
])("a command names why %s does not load %s", { tags: "long" }, async (binary, from, to, cause) => {
  const { datadir } = await importedChain({ slots: 1 });
  const manifest = join(projectRoot, "examples/participation/module.toml");
  const args = [cliPath, "module", "run", manifest, "--datadir", datadir];
  const { status, stderr } = runWithBroken(binary, args, from, to);
  expect(status).toBe(1);
  expect(stderr).toMatch(new RegExp(`cannot load \\S*${binary} on linux`));
  expect(stderr).toMatch(cause);
  expect(stderr).not.toMatch(/^\s+at /m);
});

test("a program can catch the cause", () => {
  const program = 'import("verity-db").catch(({ code, message }) => console.log(code, message))';
  const { status, stdout } = runWithBroken("rocksdb-native", ["--eval", program]);
  expect(stdout).toMatch(/^UNSUPPORTED_PLATFORM cannot load rocksdb-native on /);
  expect(status).toBe(0);
});

test("follow names why QUIC does not load", { tags: "long" }, async () => {
  const { datadir } = await importedChain({ slots: 1 });
  const listen = ["--listen", "/ip4/127.0.0.1/udp/0/quic-v1", "--port", "0"];
  const { status, stderr } = runWithBroken("libp2p-quic", [
    cliPath,
    "follow",
    "--datadir",
    datadir,
    ...listen,
  ]);
  expect(stderr).toMatch(/UNSUPPORTED_PLATFORM: cannot load @chainsafe\/libp2p-quic on /);
  expect(stderr).not.toMatch(/^\s+at /m);
  expect(status).toBe(1);
});

test.runIf(process.platform === "linux")("a missing binary is told from a system with musl", () => {
  expect(() => loadNative("./absent.node")).toThrow("no binary for this platform is installed");
  const report = vi.spyOn(process.report, "getReport").mockReturnValue({ header: {} });
  onTestFinished(() => report.mockRestore());
  expect(() => loadNative("./absent.node")).toThrow("this system has musl");
});
