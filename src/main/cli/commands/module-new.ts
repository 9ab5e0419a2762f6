import { mkdir, writeFile } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { hasCode, VerityError } from "../../../shared/errors.js";
import { MODULE_NAME, MODULE_NAME_RULE } from "../../../shared/module-store/paths.js";
import type { Report } from "../format-report.js";

const manifestOf = (name: string): string => `name = "${name}"
entry = "index.mjs"
# The host undoes the writes of a block that a reorg removes.
reverts = "automatic"
`;

const SOURCE = `import { getUint64, setUint64, setValue } from "verity-db/module-store";

/**
 * Each call is one transaction.
 *
 * @param {import("verity-db/module-store").ModuleEvent} event
 * @param {import("verity-db/module-store").LocalStore} store
 * @param {import("verity-db/module-store").ModuleChain} chain
 */
export function onEvent(event, store, chain) {
  if (event.type !== "block-applied") return;
  const { slot, root, proposerIndex } = event.block;
  setUint64(store, "blocks", (getUint64(store, "blocks") ?? 0n) + 1n);
  setValue(store, "latest", { slot, root, proposerIndex, time: chain.genesisTime + 4 * slot });
}
`;

/** Makes a folder with a module that is named after it. */
export async function newModule(folder: string): Promise<Report> {
  const name = basename(resolve(folder));
  if (!MODULE_NAME.test(name)) {
    const message = `the name ${JSON.stringify(name)} ${MODULE_NAME_RULE}`;
    throw new VerityError("INVALID_ARGUMENT", message);
  }
  await mkdir(dirname(resolve(folder)), { recursive: true });
  await mkdir(folder).catch((error: unknown) => {
    if (!hasCode(error, "EEXIST")) throw error;
    throw new VerityError("INVALID_ARGUMENT", `${folder} exists; a new module overwrites nothing`);
  });
  const [manifest, entry] = [join(folder, "module.toml"), join(folder, "index.mjs")];
  await writeFile(manifest, manifestOf(name));
  await writeFile(entry, SOURCE);
  const next = `Run it with \`module run\` and that manifest, and read it with \`module dump ${name}\`.`;
  return { json: { name, manifest, entry }, text: `Made ${manifest} and ${entry}\n${next}` };
}
