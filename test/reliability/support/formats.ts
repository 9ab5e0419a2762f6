import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { extract } from "tar";
import { expect } from "vitest";
import type { Database } from "../../../src/index.js";
import type { Root } from "../../../src/shared/bytes.js";
import { scratchFolder, sha256 } from "../../support/files.js";

const FOLDER = join(import.meta.dirname, "../compatibility");
export const formats = readdirSync(FOLDER).filter((name) => name.startsWith("format-"));

/** A copy of the datadir that is kept for a storage format, and a check of all that it holds. */
export async function unpack(format: string) {
  const expected = JSON.parse(readFileSync(join(FOLDER, format, "expected.json"), "utf8"));
  const datadir = scratchFolder();
  await extract({ file: join(FOLDER, format, "datadir.tar.gz"), cwd: datadir });
  const expectWhole = async (db: Database) => {
    await db.verify();
    expect(db.status()).toMatchObject(expected.status);
    expect(db.signing.export()).toMatchObject(expected.watermarks);
    for (const line of expected.blocks as string[]) {
      const root = line.split(" ")[0] as Root;
      const [block, state] = await Promise.all([db.getBlock(root), db.getState(root)]);
      expect([root, state?.root, sha256(block!.ssz!)].join(" ")).toBe(line);
    }
  };
  return { expected, datadir, options: { datadir, clock: () => expected.nowMs }, expectWhole };
}
