// Runs before and after `npm pack`. The package gets a clean build, and a manifest without the
// scripts and tools that need a checkout.
import { execSync } from "node:child_process";
import { accessSync, constants, copyFileSync, renameSync, rmSync } from "node:fs";

const FULL_MANIFEST = "package.json.full";
const npm = (command) => execSync(`npm --silent ${command}`, { stdio: ["ignore", 2, 2] });

if (process.env.npm_lifecycle_event === "prepack") {
  // If npm failed later, it would leave the short manifest in place.
  accessSync(process.env.npm_config_pack_destination ?? ".", constants.W_OK);
  // The compiler leaves the output of deleted sources behind.
  rmSync("build", { recursive: true, force: true });
  npm("run build");
  copyFileSync("package.json", FULL_MANIFEST);
  npm("pkg delete scripts devDependencies --no-dry-run");
} else {
  renameSync(FULL_MANIFEST, "package.json");
}
