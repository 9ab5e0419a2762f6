import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readdirSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { Worker } from "node:worker_threads";
import { expect, onTestFinished, test } from "vitest";
import { DEFAULT_STORE_TUNING, openChainStore } from "../../../src/main/engine/store/datadir.js";
import { lockDatadir } from "../../../src/main/engine/store/datadir-lock.js";
import { smallChain } from "../../support/chains.js";
import { runNode } from "../../support/cli.js";
import { open } from "../../support/engine.js";
import { copyOfFolder, fileDigests, projectRoot, scratchFolder } from "../../support/files.js";
import { sampled } from "../../support/sampled.js";

const { genesis } = smallChain({ slots: 1 });
const locked = { code: "DATABASE_LOCKED" };

const built = (path: string) => JSON.stringify(pathToFileURL(join(projectRoot, "build/src", path)));

/** Source that opens a datadir for writing, as the package does. */
const asDatabase = (datadir: string) =>
  `import(${built("index.js")}).then(({ openDatabase }) =>
    openDatabase({ datadir: ${JSON.stringify(datadir)}, verifier: "none", workers: 0 }))`;

/** The same with RocksDB's lock alone, as release 0.1.0 does. */
const asBareStore = (datadir: string) =>
  `import(${built("main/engine/store/datadir.js")}).then(({ openChainStore }) =>
    openChainStore(${JSON.stringify(datadir)}, "read-write", ${JSON.stringify(DEFAULT_STORE_TUNING)}))`;

async function tryInProcess(opening: string): Promise<string> {
  const source = `${opening}.then((db) => db.close()).then(() => "opened", (e) => e.code).then(console.log)`;
  return (await runNode(["-e", source])).stdout.trim();
}

async function holdInProcess(opening: string) {
  const source = `${opening}.then(() => { console.log("open"); process.stdin.resume(); })`;
  const child = spawn(process.execPath, ["-e", source]);
  onTestFinished(() => void child.kill("SIGKILL"));
  await once(child.stdout, "data");
  return async () => {
    child.kill("SIGKILL");
    await once(child, "exit");
  };
}

async function holdInThread(opening: string) {
  const source = `const { parentPort } = require("node:worker_threads");
    parentPort.on("message", () => {});
    ${opening}.then(() => parentPort.postMessage("open"))`;
  const worker = new Worker(source, { eval: true });
  await once(worker, "message");
  return () => worker.terminate();
}

async function closedDatadir() {
  const folder = scratchFolder();
  const datadir = join(folder, "data");
  await (await open({ datadir, genesis })).close();
  return { datadir, chain: join(datadir, "chain"), other: join(folder, "other") };
}

test("a second writer is refused by any path, and changes no file", async () => {
  const { datadir, chain, other } = await closedDatadir();
  const before = fileDigests(chain);
  const lock = await lockDatadir(datadir);
  symlinkSync(datadir, other);
  const inner = scratchFolder();
  symlinkSync(chain, join(inner, "chain"));
  for (const path of [datadir, other, inner, `${datadir}/../data/`])
    await expect(open({ datadir: path })).rejects.toMatchObject(locked);
  await (await open({ datadir, readOnly: true })).close();
  expect(fileDigests(chain)).toEqual(before);
  await lock.release();
  await open({ datadir: other });
});

test("the lock outlasts a copy, a backup and the deletion of LOCK", { tags: "long" }, async () => {
  const [datadir, other] = [scratchFolder(), scratchFolder()];
  const db = await open({ datadir, genesis });
  copyOfFolder(datadir);
  await db.backup(other);
  expect(await tryInProcess(asBareStore(datadir))).toBe(locked.code);
  expect(await tryInProcess(asDatabase(other))).toBe("opened");
  rmSync(join(datadir, "chain", "LOCK"));
  expect(await tryInProcess(asDatabase(datadir))).toBe(locked.code);
  await db.signing.reserve(0, "proposal", 1);
});

sampled([
  ["a killed process", holdInProcess, asDatabase],
  ["a killed process with RocksDB's lock alone", holdInProcess, asBareStore],
  ["a terminated thread", holdInThread, asDatabase],
])("the lock of %s holds until then, and no longer", async (_, hold, opening) => {
  const { datadir, chain } = await closedDatadir();
  const end = await hold(opening(datadir));
  // The holder may be compacting. RocksDB would start a new LOG even as it refused the open.
  const logs = () => readdirSync(chain).filter((name) => name.startsWith("LOG"));
  const before = logs();
  await expect(open({ datadir })).rejects.toMatchObject(locked);
  expect(logs()).toEqual(before);
  await end();
  await open({ datadir });
});

test("being refused does not end a RocksDB lock of this process", async () => {
  const { datadir, other } = await closedDatadir();
  symlinkSync(datadir, other);
  const store = await openChainStore(other, "read-write", DEFAULT_STORE_TUNING);
  for (const _ of [1, 2]) await expect(open({ datadir })).rejects.toMatchObject(locked);
  expect(await tryInProcess(asBareStore(datadir))).toBe(locked.code);
  await store.close();
  await open({ datadir });
});

test("of racing opens, one wins", async () => {
  const { datadir, other } = await closedDatadir();
  symlinkSync(datadir, other);
  const opens = [datadir, other, datadir, other].map((path) =>
    open({ datadir: path }).then(
      () => "opened",
      ({ code }) => code,
    ),
  );
  expect((await Promise.all(opens)).sort()).toEqual([...Array(3).fill(locked.code), "opened"]);
});

test("neither a child process nor a refused open keeps the lock", async () => {
  const { datadir } = await closedDatadir();
  const db = await open({ datadir });
  await holdInProcess("Promise.resolve()");
  await db.close();
  const otherChain = { ...genesis, genesisTime: 1 };
  await expect(open({ datadir, genesis: otherChain })).rejects.toMatchObject({
    code: "IDENTITY_MISMATCH",
  });
  await open({ datadir });
});

test("a datadir without the locked files is locked once it opens", async () => {
  const { datadir, chain } = await closedDatadir();
  for (const name of ["LOCK", "IDENTITY"]) rmSync(join(chain, name));
  await open({ datadir });
  rmSync(join(chain, "LOCK"));
  expect(await tryInProcess(asDatabase(datadir))).toBe(locked.code);
});

test("a writer stays with its datadir when the link to it is changed", async () => {
  const { datadir, other } = await closedDatadir();
  symlinkSync(datadir, other);
  const db = await open({ datadir: other });
  rmSync(other);
  mkdirSync(other);
  await db.signing.reserve(0, "proposal", 1);
  await db.close();
  expect((await open({ datadir })).signing.export().watermarks).toMatchObject([{ slot: 1 }]);
});

test("a moved datadir stays locked, and a copy in its place is not the one that is held", async () => {
  const { datadir, other } = await closedDatadir();
  const lock = await lockDatadir(datadir);
  onTestFinished(lock.release);
  renameSync(datadir, other);
  await expect(open({ datadir: other })).rejects.toMatchObject(locked);
  cpSync(other, datadir, { recursive: true });
  expect(lock.requireHeld).toThrow("moved");
});

test("a writer that has lost both locked files grants no slot", async () => {
  const { datadir, chain } = await closedDatadir();
  const db = await open({ datadir });
  for (const name of ["LOCK", "IDENTITY"]) rmSync(join(chain, name));
  await expect(db.signing.reserve(0, "proposal", 1)).rejects.toMatchObject(locked);
});
