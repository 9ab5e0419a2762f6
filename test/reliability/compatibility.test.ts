import { expect } from "vitest";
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
