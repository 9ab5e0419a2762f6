import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, dirname, join } from "node:path";
import { VerityError } from "../../shared/errors.js";
import { PACKAGE_FOLDER } from "../../shared/installation.js";

const require = createRequire(import.meta.url);

/** The optional peers in package.json that the network needs. */
const NETWORK_PACKAGE = /libp2p|^@chainsafe\/enr$|^@multiformats\//;

function isInstalled(name: string): boolean {
  const folders = require.resolve.paths(name) ?? [];
  return folders.some((folder) => existsSync(join(folder, name, "package.json")));
}

/** A global install is the one whose `node_modules` belongs to no project. */
function isGlobal(): boolean {
  const folder = dirname(PACKAGE_FOLDER);
  return basename(folder) === "node_modules" && !existsSync(join(folder, "..", "package.json"));
}

/** Throws, with the command that mends it, unless libp2p is installed beside this package. */
export function requireNetworkPackages(): void {
  const peers: Record<string, string> = require("verity-db/package.json").peerDependencies;
  const needed = Object.entries(peers).filter(([name]) => NETWORK_PACKAGE.test(name));
  if (needed.every(([name]) => isInstalled(name))) return;
  // The version range uses `~`, because some shells treat `^` specially.
  const packages = needed.map(([name, range]) => `${name}@${range.replace("^", "~")}`).join(" ");
  throw new VerityError(
    "NOT_FOUND",
    "the network needs libp2p, which is not installed with the engine. Run:\n" +
      `  npm install ${isGlobal() ? "--global " : ""}${packages}`,
  );
}
