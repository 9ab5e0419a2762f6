import { mkdir, writeFile } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { hasCode, VerityError } from "../../../shared/errors.js";
import { MODULE_NAME, MODULE_NAME_RULE } from "../../../shared/modules/store/paths.js";
import type { Report } from "../format-report.js";

const manifestOf = (name: string): string => `name = "${name}"
entry = "index.mjs"
# The host undoes the writes of a block that a reorg removes.
reverts = "automatic"
`;

const SOURCE = `import { getUint64, setJson, setUint64, sortableNumber } from "verity-db/module-store";

/**
 * Each call is one transaction. Await any work that uses the store.
 *
 * @type {import("verity-db/module-store").EventHandler}
 */
export const onEvent = (event, store, chain) => {
  if (event.type !== "block-applied") return;
  const { slot, root, proposerIndex, votes } = event.block;
  setUint64(store, "blocks", (getUint64(store, "blocks") ?? 0n) + 1n);
  // In a CSV dump, each field is a column.
  setJson(store, \`slots/\${sortableNumber(slot, 6)}\`, {
    slot,
    root,
    proposerIndex,
    time: chain.genesisTime + (slot * chain.slotMs) / 1000,
    // Later blocks may include the same votes again, so do not add these up.
    votersInBlock: new Set(votes.flatMap((vote) => vote.voters)).size,
  });
};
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
  const manifest = join(folder, "module.toml");
  const entry = join(folder, "index.mjs");
  await writeFile(manifest, manifestOf(name));
  await writeFile(entry, SOURCE);
  const next = `Run it with \`module run\` and that manifest, and read it with \`module dump ${name} slots/ --format csv\`.`;
  return { json: { name, manifest, entry }, text: `Made ${manifest} and ${entry}\n${next}` };
}
