import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { smallChain } from "../../support/chains.js";
import { open } from "../../support/engine.js";
import { scratchFolder } from "../../support/files.js";

const { genesis } = smallChain({ slots: 1 });

test.each([
  ["an empty chain folder", { "chain/lost+found/x": "" }, /empty chain folder/],
  ["a generated chain", { "chain/config.yaml": "" }, /is not empty/],
  ["a file named chain", { chain: "" }, /is not empty/],
  [
    "another program's RocksDB",
    { "chain/CURRENT": "", "chain/OPTIONS-7": '[CFOptions "default"]' },
    /is not empty/,
  ],
])("%s is neither a database nor corrupt", async (_, files, reason) => {
  const datadir = scratchFolder();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(datadir, name)), { recursive: true });
    writeFileSync(join(datadir, name), text);
  }
  await expect(open({ datadir, genesis })).rejects.toThrow(reason);
  for (const readOnly of [true, false])
    await expect(open({ datadir, readOnly })).rejects.toMatchObject({ code: "DATABASE_NOT_FOUND" });
});
