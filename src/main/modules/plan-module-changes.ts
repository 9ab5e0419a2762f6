import type { BlockRef } from "../../shared/bytes.js";
import { VerityError } from "../../shared/errors.js";

/** What became of one manifest, or of a module whose manifest is no longer listed. */
export type ModuleChange = { readonly manifestPath: string } & (
  | {
      readonly outcome: "loaded" | "reloaded" | "removed";
      readonly name: string;
      /** Where a module that was loaded starts. */
      readonly cursor?: BlockRef;
    }
  | { readonly outcome: "failed"; readonly error: VerityError }
);

/**
 * What makes the loaded modules those of some manifests, with removals first. `listed` gives each
 * path's module name, or why it cannot be read. `loaded` gives each loaded module's path, by name.
 */
export function planModuleChanges(
  listed: ReadonlyMap<string, string | VerityError>,
  loaded: ReadonlyMap<string, string>,
): ModuleChange[] {
  // A module stays with its manifest if that still names it, or cannot be read.
  const owners = new Map(
    [...loaded].filter(
      ([name, path]) => listed.get(path) === name || listed.get(path) instanceof VerityError,
    ),
  );
  const changes = [...listed].map(([manifestPath, name]): ModuleChange => {
    if (typeof name !== "string") return { manifestPath, outcome: "failed", error: name };
    const owner = owners.get(name) ?? manifestPath;
    owners.set(name, owner);
    if (owner === manifestPath)
      return { manifestPath, name, outcome: loaded.has(name) ? "reloaded" : "loaded" };
    const error = new VerityError(
      "INVALID_MANIFEST",
      `${manifestPath}: ${owner} has the name "${name}" already`,
    );
    return { manifestPath, outcome: "failed", error };
  });
  const removals = [...loaded]
    .filter(([name]) => !owners.has(name))
    .map(([name, manifestPath]): ModuleChange => ({ manifestPath, name, outcome: "removed" }));
  // A reload waits for the new code to load, which must not hold up a new module.
  const isReload = ({ outcome }: ModuleChange): boolean => outcome === "reloaded";
  return [...removals, ...changes.filter((it) => !isReload(it)), ...changes.filter(isReload)];
}
