// Runs before and after `npm pack`. The package gets a clean build, and a manifest without the
// scripts and tools that need a checkout.
import { execSync } from "node:child_process";
import { copyFileSync, renameSync, rmSync } from "node:fs";

const FULL_MANIFEST = "package.json.full";
const npm = (command) => execSync(`npm --silent ${command}`, { stdio: ["ignore", 2, 2] });

if (process.env.npm_lifecycle_event === "prepack") {
  // The compiler leaves the output of deleted sources behind.
  rmSync("build", { recursive: true, force: true });
  npm("run build");
  copyFileSync("package.json", FULL_MANIFEST);
  npm("pkg delete scripts devDependencies --no-dry-run");
} else {
  renameSync(FULL_MANIFEST, "package.json");
}
