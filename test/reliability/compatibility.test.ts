import { fileURLToPath } from "node:url";
import { extract } from "tar";
import { expect, test } from "vitest";
import { scratchFolder } from "../support/files.js";
import { dump, INDEXER } from "../support/modules.js";
import { sampled } from "../support/sampled.js";
import { withDatabase } from "./support/database.js";
import { chainDigests } from "./support/datadir.js";
import { formats, unpack } from "./support/formats.js";

sampled(formats)("opens the whole datadir of %s", async (format) => {
  const { expected, datadir, options, expectWhole } = await unpack(format);
  const before = chainDigests(datadir);
  await withDatabase({ ...options, readOnly: true }, expectWhole);
  expect(chainDigests(datadir)).toEqual(before);
  expect(await dump(datadir, "participation", "hex")).toEqual(expected.index);

  await withDatabase(options, async (db) => {
    await expectWhole(db);
    expect((await db.modules.load(INDEXER)).cursor).toEqual(expected.status.head);
    await db.modules.caughtUp();
  });
  expect(await dump(datadir, "participation", "hex")).toEqual(expected.index);
});

// Written by 0.4.0 from `generate --slots 20 --validators 14 --proof-bytes 50 --scheme leanvm --slot-ms 1000`, with 4 subnets.
test("opens a datadir that stores its chain's parameters", async () => {
  const datadir = scratchFolder();
  await extract({
    file: fileURLToPath(new URL("short-keys-datadir.tar.gz", import.meta.url)),
    cwd: datadir,
  });
  await withDatabase({ datadir }, async (db) => {
    expect(db).toMatchObject({
      scheme: { name: "leanvm" },
      slotMs: 1000,
      attestationCommitteeCount: 4,
    });
    expect(await db.getState("head")).toMatchObject({ slot: 20, validatorCount: 14 });
    await db.verify();
  });
});
