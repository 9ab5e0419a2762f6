import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { VerityError } from "../../shared/errors.js";
import { reasonOf } from "../files/describe-file-error.js";

/** A Rust module's folder has a Cargo.toml beside its manifest. */
const isManifestName = (name: string): boolean => /\.toml$/i.test(name) && name !== "Cargo.toml";

/** The `.toml` files of a folder, and the `module.toml` of each folder in it. */
function manifestsIn(path: string): string[] {
  try {
    return readdirSync(path)
      .filter((name) => !name.startsWith("."))
      .sort()
      .flatMap((name) => {
        const inside = join(path, name, "module.toml");
        if (existsSync(inside)) return inside;
        return isManifestName(name) ? join(path, name) : [];
      });
  } catch (error) {
    throw new VerityError("INVALID_MANIFEST", `cannot read ${path}: ${reasonOf(error)}`);
  }
}

/**
 * Gives the function that lists the manifests that these files and folders hold at that moment. If a
 * folder is gone by then, the function throws, so that its modules are not taken for removed.
 */
export function manifestLister(paths: readonly string[]): () => string[] {
  const folders = new Set(paths.filter((path) => statSync(path).isDirectory()));
  return () => paths.flatMap((path) => (folders.has(path) ? manifestsIn(path) : path));
}
