import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { extract } from "tar";
import { expect, it } from "vitest";
import type { Root } from "../../src/shared/bytes.js";
import { open } from "../support/engine.js";
import { scratchFolder, sha256 } from "../support/files.js";
import { dump, INDEXER } from "../support/modules.js";

const FOLDER = join(import.meta.dirname, "compatibility");
const releases = readdirSync(FOLDER).filter((name) => /^\d/.test(name));

it.each(releases)("opens the whole datadir that release %s wrote", async (release) => {
  const expected = JSON.parse(readFileSync(join(FOLDER, release, "expected.json"), "utf8"));
  const datadir = scratchFolder();
  await extract({ file: join(FOLDER, release, "datadir.tar.gz"), cwd: datadir });
  expect(await dump(datadir, "participation", "hex")).toEqual(expected.index);

  const db = await open({ datadir, clock: () => expected.nowMs });
  await db.verify();
  expect(db.status()).toMatchObject(expected.status);
  expect(db.signing.export()).toEqual(expected.watermarks);
  for (const line of expected.blocks as string[]) {
    const root = line.split(" ")[0] as Root;
    const [block, state] = await Promise.all([db.getBlock(root), db.getState(root)]);
    expect([root, state?.root, sha256(block!.ssz!)].join(" ")).toBe(line);
  }
  expect((await db.modules.load(INDEXER)).cursor).toEqual(expected.status.head);
  await db.modules.caughtUp();
  expect(await dump(datadir, "participation", "hex")).toEqual(expected.index);
});
