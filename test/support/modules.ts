import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { readStore } from "../../src/shared/modules/store/maintenance.js";
import { projectRoot } from "./files.js";

/** The manifest of the example module. */
export const INDEXER = join(projectRoot, "examples/participation/module.toml");

export const storeEntryUrl = pathToFileURL(join(projectRoot, "dist/module-store.js")).href;

/** Writes a module and returns its manifest. `lib` in `source` is `verity-db/module-store`. */
export function writeModule(folder: string, name: string, source: string, settings = ""): string {
  mkdirSync(folder, { recursive: true });
  const prelude = `import * as lib from ${JSON.stringify(storeEntryUrl)};\n`;
  writeFileSync(join(folder, `${name}.mjs`), prelude + source);
  const manifest = join(folder, `${name}.toml`);
  writeFileSync(manifest, `name = "${name}"\nentry = "${name}.mjs"\n${settings}`);
  return manifest;
}

/** Every entry of a module's store, the values as `encoding`. */
export function dump(datadir: string, name: string, encoding: BufferEncoding = "utf8") {
  return readStore(join(datadir, "modules"), name, (file) =>
    Object.fromEntries(
      file.listKeys("").map((key) => [key, Buffer.from(file.get(key)!).toString(encoding)]),
    ),
  );
}
