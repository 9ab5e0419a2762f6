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

/** Gives the function that lists the manifests that these files and folders hold at that moment. */
export function manifestLister(paths: readonly string[]): () => string[] {
  const folders = new Map(
    paths.filter((path) => statSync(path).isDirectory()).map((path) => [path, manifestsIn(path)]),
  );
  return () =>
    paths.flatMap((path) => {
      if (!folders.has(path)) return existsSync(path) ? path : [];
      // If a whole folder is gone, its manifests fail to load, and so their modules run on.
      if (existsSync(path)) folders.set(path, manifestsIn(path));
      return folders.get(path) ?? [];
    });
}
